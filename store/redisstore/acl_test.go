package redisstore_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
)

// documentedRules returns the rules of the manual's ACL SETUSER for a user, whose password is "password".
func documentedRules(t *testing.T, user string) string {
	page, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER ` + user + ` (.*)$`).FindSubmatch(page)
	if line == nil {
		t.Fatalf("the manual has no ACL for %s", user)
	}
	return string(line[1])
}

// addUser returns the URL of a new user with the given rules.
func addUser(t *testing.T, server *testserver.Redis, user, rules string) string {
	must(t, connect(t, server.RedisEndpoint).ACLSetUser(t.Context(), user, strings.Fields(rules)...).Err())
	return fmt.Sprintf("redis://%s:password@%s", user, server.Addr)
}

func wantNothingDenied(t *testing.T, server *testserver.Redis) {
	t.Helper()
	denials, err := connect(t, server.RedisEndpoint).ACLLog(t.Context(), 10).Result()
	must(t, err)
	for _, denial := range denials {
		t.Errorf("Redis denied the %s %s", denial.Reason, denial.Object)
	}
}

func TestAUserWithoutTheKeysIsToldTheDocumentedACL(t *testing.T) {
	rules := documentedRules(t, "errand")
	_, err := redisstore.Open(t.Context(), addUser(t, testserver.StartRedis(t), "errand", rules), redisstore.Prefix("other"))
	wantError(t, err, strings.ReplaceAll(strings.TrimPrefix(rules, "on >password "), "errand", "other"))
}

func TestTheDocumentedACLInAClusterAndThroughSentinel(t *testing.T) {
	t.Parallel()
	_, node := startCluster(t)
	primary := testserver.StartRedis(t)
	sentinel := testserver.StartSentinel(t, primary)
	addUser(t, primary, "errand", documentedRules(t, "errand"))
	for _, url := range []string{
		addUser(t, node, "errand", documentedRules(t, "errand")),
		addUser(t, sentinel, "watcher", documentedRules(t, "watcher")) + "?username=errand&password=password&master_name=" + testserver.SentinelMaster,
	} {
		s := open(t, url)
		insert(t, s, newJobs(1))
		must(t, s.Commit(t.Context(), store.Change{PutJobs: ended(claim(t, s, 1), succeeded)}))
		wantWarning(t, s, "")
	}
	for _, server := range []*testserver.Redis{node, primary, sentinel} {
		wantNothingDenied(t, server)
	}
}

func TestAUserWithoutTheChannelIsToldOnce(t *testing.T) {
	const advice = "give the user &{errand}:hints +publish +subscribe"
	for rules, forbiddenCommands := range map[string]int64{"resetchannels": 2, "-subscribe": 1, "-publish": 1} {
		t.Run(rules, func(t *testing.T) {
			log, server := captureLog(t), testserver.StartRedis(t)
			admin := connect(t, server.RedisEndpoint)
			s := open(t, addUser(t, server, "errand", documentedRules(t, "errand")+" "+rules))
			heard, stop := watch(t, s)
			s.Notify(store.Hint{Topic: store.Work})
			expect(t, heard, store.Hint{Topic: store.Work})
			select {
			case line := <-log:
				if !strings.Contains(line, advice) {
					t.Errorf("logged %s", line)
				}
			case <-time.After(15 * time.Second):
				t.Fatal("nothing was logged")
			}

			// That nothing more is tried gives no signal, so this outlasts the pause before a new subscription.
			const pause = 600 * time.Millisecond
			time.Sleep(pause)
			stop()
			watch(t, s)
			s.Notify(store.Hint{Topic: store.Work})
			time.Sleep(pause / 3)
			denials, err := admin.ACLLog(t.Context(), 10).Result()
			must(t, err)
			tries := int64(0)
			for _, denial := range denials {
				tries += denial.Count
			}
			if tries > forbiddenCommands || len(log) > 0 {
				t.Errorf("Redis denied %d tries, and %d more lines were logged", tries, len(log))
			}
			wantWarning(t, s, advice)
		})
	}
}
