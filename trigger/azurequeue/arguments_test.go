package azurequeue

import (
	"strings"
	"testing"

	"github.com/errand/errand"
)

func TestMessagesMayHaveMoreFieldsAndKeepTheirSecrets(t *testing.T) {
	type payment struct {
		Card string `errand:"secret"`
	}
	const broken = `{"Card": 41111}`
	r := newRig(t)
	r.config.Encoding = Plain
	r.send(`{"Card": "41111", "AddedByTheSender": true}`, broken)
	r.start(r.must(New(r.client, r.server, echo[payment](r), r.config)))
	r.settle()
	r.jobs(1, "echo", errand.Succeeded)
	r.expectPoison(broken)
	job := r.jobs(1, "azure-undecodable:", errand.Failed)[0]
	if shown := string(job.MaskedArgs()) + job.Error; strings.Contains(shown, "41111") {
		t.Errorf("the secret shows in %s", shown)
	}
}
