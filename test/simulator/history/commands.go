package history

// The actions in this file are certlet's own commands, and the restore of a backup.

// Renew is certlet renew.
type Renew struct{ Certificate string }

func (a *Renew) form() form { return command("certlet renew", argument(&a.Certificate)) }

// Revoke is certlet revoke with the name of a Certificate.
type Revoke struct{ Certificate string }

func (a *Revoke) form() form { return command("certlet revoke", argument(&a.Certificate)) }

// RevokeFile saves a certificate from a Secret to a file, and runs certlet revoke --file.
type RevokeFile struct {
	Secret string
	// From is the Secret's namespace. The default is that of the step.
	From string
	// Earlier counts back through the certificates that the Secret has held.
	Earlier int
	// Issuer is the flag --issuer.
	Issuer string
}

func (a *RevokeFile) form() form {
	return command("certlet revoke-file", argument(&a.Secret), text("from", &a.From), number("earlier", &a.Earlier), text("issuer", &a.Issuer))
}

// RevokeSerial is RevokeFile, but gives just the certificate's serial number.
type RevokeSerial RevokeFile

func (a *RevokeSerial) form() form {
	return command("certlet revoke-serial", (*RevokeFile)(a).form().fields...)
}

// RotateCA is certlet rotate-ca.
type RotateCA struct {
	// Issuer is the built-in CA by default.
	Issuer                           string
	Compromised, DropPrevious, Force bool
}

func (a *RotateCA) form() form {
	return command("certlet rotate-ca", argument(&a.Issuer), toggle("compromised", &a.Compromised),
		toggle("drop-previous", &a.DropPrevious), toggle("force", &a.Force))
}

// AddTenant is certlet tenant add, for the names in the tenant's NAMESPACE.example.
type AddTenant struct{ Tenant, Issuer string }

func (a *AddTenant) form() form {
	return command("certlet tenant add", argument(&a.Tenant), text("issuer", &a.Issuer))
}

// RemoveTenant is certlet tenant remove.
type RemoveTenant struct{ Tenant, Issuer string }

func (a *RemoveTenant) form() form {
	return command("certlet tenant remove", argument(&a.Tenant), text("issuer", &a.Issuer))
}

// Backup is certlet backup. If it succeeds, it replaces the namespace's file of that name.
type Backup struct{ File string }

func (a *Backup) form() form { return command("certlet backup", argument(&a.File)) }

// Restore is kubectl apply of a backup. A daemon that runs reacts to each object before the next is applied.
type Restore struct {
	File string
	// Racing does not wait for the daemon, so the result may differ from run to run.
	Racing bool
}

func (a *Restore) form() form {
	return command("restore", argument(&a.File), toggle("racing", &a.Racing))
}

// Purge stops the daemon, and runs certlet purge --yes.
type Purge struct{ Keys bool }

func (a *Purge) form() form { return command("certlet purge", toggle("keys", &a.Keys)) }

// Once stops the daemon, and runs certlet --once in its place.
type Once struct{}

func (*Once) form() form { return command("certlet --once") }
