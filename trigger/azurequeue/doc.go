// Package azurequeue turns the messages of an Azure Storage queue into jobs, as
// the WebJobs SDK's QueueTrigger runs functions.
//
//	var Ship = errand.Define[Order]("ship")
//
//	Ship.Handle(server, ship)
//	trigger, err := azurequeue.New(client, server, Ship, azurequeue.Config{Queue: "orders"})
//	h.Add("jobs", server)
//	h.Add("orders", trigger)
//
// A message is deleted only once its job is stored, and its ID is the job's
// idempotency key, so any number of processes can read one queue. When the job
// fails for good, the message's text is put on the queue NAME-poison.
//
// It touches only that queue and its poison queue, and stores jobs only through the
// client. No error or log line holds a key or a signature.
package azurequeue
