package kudu_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/script/kudu"
	"github.com/errand/errand/store/memstore"
)

func ExampleNew() {
	token := rand.Text()
	api, err := kudu.New(errand.NewClient(memstore.New()), kudu.Config{Token: token})
	if err != nil {
		log.Fatal(err)
	}

	upload := httptest.NewRequest(http.MethodPut, "/api/triggeredwebjobs/report", strings.NewReader("echo hello\n"))
	upload.Header.Set("Content-Disposition", "attachment; filename=run.sh")
	upload.SetBasicAuth("deployer", token)
	response := httptest.NewRecorder()
	api.ServeHTTP(response, upload)

	var job struct {
		Name       string `json:"name"`
		RunCommand string `json:"run_command"`
	}
	if err := json.NewDecoder(response.Body).Decode(&job); err != nil {
		log.Fatal(err)
	}
	fmt.Println(response.Code, job.Name, job.RunCommand)
	// Output: 200 report run.sh
}
