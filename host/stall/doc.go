// Package stall cuts off HTTP clients that stop sending or stop reading.
//
// A server's ReadTimeout and WriteTimeout bound a whole request, so they also end
// a long upload or stream that is going well. These limits bound each wait.
//
// The package sets only a request's deadlines, and only while it waits for the client.
package stall
