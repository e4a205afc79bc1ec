// Package errand runs background jobs: at once, after a delay, on a schedule, or
// after other jobs. Jobs live in a store, so they survive a crash, and any number
// of processes can share them.
//
// [Define] names a kind of job and its argument type. A [Client] enqueues and
// inspects jobs; a [Server] runs the handlers of the kinds that it is given.
//
//	var SendWelcome = errand.Define[Welcome]("send-welcome")
//
//	store, err := sqlitestore.Open(ctx, "errand.db")
//	client := errand.NewClient(store)
//	id, err := client.Enqueue(ctx, SendWelcome.With(Welcome{UserID: 42}))
//
//	server := errand.NewServer(client, errand.ServerConfig{})
//	SendWelcome.Handle(server, sendWelcome)
//	err = server.Run(ctx)
//
// A job runs at least once. After a crash it may run again, so handlers should be
// safe to repeat; [AtMostOnce], [Step] and [Client.Complete] are for those that
// are not.
package errand
