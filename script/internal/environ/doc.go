// Package environ builds the environment of a script's process from env files, time
// zones and the runtimes that this server has. It only reads. Errand's own settings
// never reach a script, and no error quotes an env file, which may hold secrets.
package environ
