// Package fragment has the imports and names that the docs' Go fragments use
// without declaring them. Each fragment is compiled as the end of this file, so
// an import may be unused here.
package fragment

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/host"
	"github.com/errand/errand/host/config"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/kudu"
	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/redisstore"
	"github.com/errand/errand/store/sqlitedb"
	"github.com/errand/errand/store/sqlitestore"
	"github.com/errand/errand/telemetry"
	"github.com/errand/errand/trigger/azurequeue"
	"github.com/errand/errand/web"
)

// What a program has at hand.
var (
	ctx        context.Context
	t          *testing.T
	store      *sqlitestore.Store
	client     *errand.Client
	server     *errand.Server
	requests   []errand.Request
	thumbnails *errand.Batch
	h          *host.Host
	queue      *host.WorkQueue
	s          struct{ Logging config.Logging }
	flags      *flag.FlagSet
	mux        *http.ServeMux
	r          *http.Request
	others     http.Handler
	pool       *pgxpool.Pool
	tx         *sql.Tx

	id                         int64
	addr, token, uploadID, url string
	args, sentinels            []string
)

// The jobs of an imagined shop.
type (
	Welcome    struct{ UserID int64 }
	Digest     struct{}
	Export     struct{ Tenant string }
	ChargeArgs struct{ OrderID int64 }
	Account    struct{ ID string }
	Link       struct{ ID string }
	Order      struct{ ID int64 }
	Receipt    struct{}
	User       struct {
		Email      string
		IsOperator bool
	}
)

var (
	SendWelcome          *errand.Kind[Welcome]
	SendDigest           *errand.Kind[Digest]
	Charge               *errand.Kind[ChargeArgs]
	Sync                 *errand.Kind[Account]
	Crawl                *errand.Kind[Link]
	Fetch, Parse, Report *errand.Kind[string]

	account Account
	links   []Link
	order   Order
	mailer  interface {
		Welcome(context.Context, int64) error
	}

	ping, poll  func(context.Context) error
	sendWelcome func(context.Context, Welcome) error
	signUp      func(context.Context, *errand.Client, int64) error
	pay         func(context.Context, Order) (Receipt, error)
	ship        func(context.Context, any) error // an Order on one page, a Receipt on another
	shipOrder   func(context.Context, Order) error
	currentUser func(*http.Request) *User
	tenantOf    func(context.Context) string
	withTenant  func(context.Context, string) context.Context
)
