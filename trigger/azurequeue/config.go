package azurequeue

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

// Config is a trigger's settings. Only Queue is required.
type Config struct {
	// Queue is the name of the Azure queue.
	Queue string
	// Connection is a connection string, the URL of the account's queue service, or
	// the name of a setting, by default AzureWebJobsStorage. A name is looked up as
	// the WebJobs SDK does, in the environment and then in the current folder's
	// appsettings.json. Its value is a connection string, or the settings below it
	// describe an identity, as AzureWebJobsStorage__accountName does.
	Connection string
	// Credential signs in with Microsoft Entra, such as one from azidentity. The
	// connection then has no key or signature.
	Credential azcore.TokenCredential `config:"-"`
	// Transport makes the requests. The default is like net/http's.
	Transport http.RoundTripper `config:"-"`

	// Encoding is how senders write a message. The default is [Base64].
	Encoding Encoding
	// Attempts is how often a message's job is tried. The default is what the
	// Retries of its arguments or its kind says, or else 5. It does not undo a
	// Go kind's AtMostOnce.
	Attempts int
	// NoPoison leaves a failed message in its job alone, with no copy on QUEUE-poison.
	NoPoison bool

	// Backlog is the number of the kind's unfinished jobs, from any source, at
	// which fetching pauses. The default is 10,000.
	Backlog int
	// Batches is how many fetches, of up to 32 messages, are stored and deleted at
	// once. The default is 4.
	Batches int
	// MaxPoll is the longest wait between looks at an empty queue. The default is 5 s.
	MaxPoll time.Duration
	// Visibility is how long a fetched message is hidden, and so how soon a crash
	// is made good. It need only cover storing the job. The default is 30 s.
	Visibility time.Duration
}

const (
	defaultAttempts = 5
	maxAttempts     = 1_000_000
	maxBatches      = 100
	maxQueueName    = 63
	maxVisibility   = 7 * 24 * time.Hour
	// maxAddress leaves room for a message's ID in a key, which has 200 bytes.
	maxAddress = 160
)

var queueName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// Address checks the config as [New] does, with no request, and returns where the
// queue is, such as "shop.queue.core.windows.net/orders". That holds no secret.
func (c Config) Address() (string, error) {
	_, source, err := c.open()
	if err != nil {
		return "", err
	}
	return source.address, nil
}

// open returns the config with its defaults, and its queue.
func (c Config) open() (Config, *queue, error) {
	c.Encoding = cmp.Or(c.Encoding, Base64)
	c.Backlog, c.Batches = cmp.Or(c.Backlog, 10_000), cmp.Or(c.Batches, 4)
	c.MaxPoll, c.Visibility = cmp.Or(c.MaxPoll, 5*time.Second), cmp.Or(c.Visibility, 30*time.Second)
	err := c.check()
	if name := cmp.Or(c.Connection, defaultConnection); err == nil && settingName.MatchString(name) {
		var identity appSettings
		c.Connection, identity, err = findConnection(name)
		if identity != nil {
			err = c.useIdentity(identity)
		}
	}
	if err != nil {
		return c, nil, err
	}
	account, err := parseConnection(c.Connection)
	if err != nil {
		return c, nil, fmt.Errorf("the connection string %w", err)
	}
	source, err := openQueue(account, &c)
	return c, source, err
}

func (c *Config) check() error {
	const nameRule = "have 3 to 63 lower-case letters, digits and hyphens, with no hyphen first, last or after another"
	switch {
	case strings.ContainsAny(c.Queue, "=/"): // It is not quoted, since it may hold a key.
		return errors.New("the queue must be a name alone; an address or a connection string goes in connection")
	case len(c.Queue) < 3 || len(c.Queue) > maxQueueName || !queueName.MatchString(c.Queue):
		return fmt.Errorf("the queue's name %.70q must %s", c.Queue, nameRule)
	case c.Encoding != Base64 && c.Encoding != Plain:
		return errEncoding
	case c.Attempts < 0 || c.Attempts > maxAttempts:
		return fmt.Errorf("attempts is %d; it must be from 1 to 1,000,000", c.Attempts)
	case c.Backlog < 0:
		return errors.New("backlog is negative")
	case c.Batches < 0 || c.Batches > maxBatches:
		return fmt.Errorf("batches is %d; it must be from 1 to %d", c.Batches, maxBatches)
	case c.MaxPoll < time.Millisecond:
		return fmt.Errorf("max-poll is %s; it must be at least 1ms", c.MaxPoll)
	case c.Visibility < time.Second || c.Visibility > maxVisibility:
		return fmt.Errorf("visibility is %s; it must be from 1 s to 7 days", c.Visibility)
	}
	return nil
}
