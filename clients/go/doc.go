// Package tenter calls a Tenter server, and gives its agents functions and tools written in Go.
//
// A [Client] spawns threads and follows them. It repeats calls and resumes streams that a lost connection cut off, so
// each command takes effect once and each event is seen once. A refused call is an [*Error]; a run that fails is a
// [Result]. The OpenTelemetry span in a call's context becomes the parent of the run's.
//
// A [Conversation] sends a user's messages, each as a run that goes on from the last, and streams the answers.
//
// A [Worker] dials the server and answers its calls.
//
// Events and other messages are the generated ones in [tenter.example/tenter/tenterv1].
package tenter
