// Package diag helps to word what certlet tells its users: quotations, guesses at typos, and commands to run.
package diag
