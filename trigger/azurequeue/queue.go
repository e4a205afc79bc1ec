package azurequeue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"
)

const (
	maxFetch     = 32 // The service gives no more messages at once.
	callTimeout  = 15 * time.Second
	poisonSuffix = "-poison"
)

var (
	errNoQueue = errors.New("the queue does not exist")
	errRefused = errors.New("the credential was refused")
)

// A queue is an Azure queue. No error of its methods holds a secret.
type queue struct {
	address string
	http    *http.Client
	source  *azqueue.QueueClient
	poison  *azqueue.QueueClient // nil if it has none
}

// A delivery is a fetched message.
type delivery struct {
	Message
	text, receipt string
}

func openQueue(a account, c *Config) (*queue, error) {
	// A signature for one queue comes with that queue's URL. An emulator's path begins with the account.
	if service, ok := strings.CutSuffix(a.endpoint, "/"+c.Queue); ok && (strings.Contains(service, ".queue.") || strings.Count(service, "/") > 2) {
		a.endpoint = service
	}
	scheme, location, _ := strings.Cut(a.endpoint, "://")
	host, path, _ := strings.Cut(location, "/")
	q := &queue{address: location + "/" + c.Queue, http: &http.Client{
		Transport: c.Transport,
		// A redirect would take the signature elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	switch hasSecret := a.key != "" || a.sas != ""; {
	case !hasSecret && c.Credential == nil:
		return nil, errors.New("the connection string needs AccountKey or SharedAccessSignature")
	case hasSecret && c.Credential != nil:
		return nil, errors.New("there is a Credential, so the connection string must have no key or signature")
	case c.Credential != nil && scheme != "https":
		return nil, errors.New("a Credential needs an https address")
	case strings.Contains(host, ".queue.core.") && path != "":
		return nil, fmt.Errorf("the connection's address has a path, which is not the queue's name, %s; is it another queue's?", c.Queue)
	case len(q.address) > maxAddress:
		return nil, fmt.Errorf("the queue's address has %d bytes; the limit is %d", len(q.address), maxAddress)
	}
	if c.Transport == nil {
		q.http.Transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: c.Batches*maxFetch + 1, IdleConnTimeout: time.Minute,
			TLSHandshakeTimeout: callTimeout, // A handshake outlives the request that began it.
		}
	}
	service, err := a.service(c.Credential, q.http)
	if err != nil {
		return nil, redact(err)
	}
	q.source = service.NewQueueClient(c.Queue)
	if name := c.Queue + poisonSuffix; !c.NoPoison && !strings.HasSuffix(c.Queue, poisonSuffix) && len(name) <= maxQueueName {
		q.poison = service.NewQueueClient(name)
	}
	return q, nil
}

func (a account) service(credential azcore.TokenCredential, client *http.Client) (*azqueue.ServiceClient, error) {
	options := &azqueue.ClientOptions{}
	options.Transport = client
	options.Retry.MaxRetries = -1 // The trigger tries again itself, and reports the trouble meanwhile.
	options.Retry.TryTimeout = callTimeout
	switch {
	case credential != nil:
		return azqueue.NewServiceClient(a.endpoint, credential, options)
	case a.sas != "":
		return azqueue.NewServiceClientWithNoCredential(a.endpoint+"?"+a.sas, options)
	}
	key, err := azqueue.NewSharedKeyCredential(a.name, a.key)
	if err != nil {
		return nil, err
	}
	return azqueue.NewServiceClientWithSharedKeyCredential(a.endpoint, key, options)
}

func (q *queue) fetch(ctx context.Context, most int, hide time.Duration) ([]delivery, error) {
	response, err := q.source.DequeueMessages(ctx, &azqueue.DequeueMessagesOptions{
		NumberOfMessages: new(int32(most)), VisibilityTimeout: new(int32(hide / time.Second)),
	})
	if queueerror.HasCode(err, queueerror.QueueNotFound, queueerror.QueueBeingDeleted) {
		return nil, errNoQueue
	} else if err != nil {
		return nil, redact(err)
	}
	messages := make([]delivery, len(response.Messages))
	for i, m := range response.Messages {
		messages[i] = delivery{Message{valueOf(m.MessageID), q.address, valueOf(m.InsertionTime).UTC()}, valueOf(m.MessageText), valueOf(m.PopReceipt)}
		if messages[i].ID == "" || messages[i].receipt == "" {
			return nil, errors.New("the answer has a message with no ID or no receipt")
		}
	}
	return messages, nil
}

func valueOf[T any](p *T) T { return *cmp.Or(p, new(T)) }

func (q *queue) delete(ctx context.Context, d delivery) error {
	_, err := q.source.DeleteMessage(ctx, d.ID, d.receipt, nil)
	// Whoever has fetched it since finds its job, and deletes it.
	if queueerror.HasCode(err, queueerror.PopReceiptMismatch, queueerror.MessageNotFound, queueerror.QueueNotFound) {
		return nil
	}
	return redact(err)
}

// putPoison creates the poison queue only if it must, since that takes a wider permission.
func (q *queue) putPoison(ctx context.Context, text string) error {
	forEver := &azqueue.EnqueueMessageOptions{TimeToLive: new(int32(-1))}
	_, err := q.poison.EnqueueMessage(ctx, text, forEver)
	if queueerror.HasCode(err, queueerror.QueueNotFound) {
		if _, err = q.poison.Create(ctx, nil); err == nil {
			_, err = q.poison.EnqueueMessage(ctx, text, forEver)
		}
	}
	return redact(err)
}

var (
	signature = regexp.MustCompile(`(?i)\bsig(=|%3D)[^&\s"]*`)
	errorCode = regexp.MustCompile(`^[A-Za-z]{1,64}$`)
)

// redact rewrites an error of the SDK, and wraps nothing of it: the error of a failed
// request has the URL with its signature, and that of a refusal has a body that may echo it.
func redact(err error) error {
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		text := fmt.Sprint(answer.StatusCode, " ", cmp.Or(errorCode.FindString(answer.ErrorCode), http.StatusText(answer.StatusCode)))
		if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
			return fmt.Errorf("%w (%s); check the key, or the expiry and permissions of the signature or the role, and this machine's clock", errRefused, text)
		}
		if answer.StatusCode == http.StatusBadRequest {
			text += "; if it is Azurite, the endpoint must end in /ACCOUNT, and it may need --skipApiVersionCheck"
		}
		return errors.New("the service answered " + text)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the service did not answer in time")
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return errors.New(signature.ReplaceAllString(err.Error(), "sig=…"))
}
