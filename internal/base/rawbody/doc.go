// Package rawbody carries any bytes as a job's arguments, which must be JSON. A
// script or an HTTP job that finds [Header] passes the bytes on, not the JSON.
// Unpacking gives back exactly the bytes that were packed. The names of forms are stored.
package rawbody
