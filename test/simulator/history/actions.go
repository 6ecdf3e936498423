package history

// Action is a pointer to one of the types that Actions lists.
type Action interface {
	form() form
}

// Actions returns a new, empty action of every type.
func Actions() []Action {
	return []Action{
		new(ApplyIssuer), new(ApplyCertificate), new(ApplyBundle), new(ApplyPartnerRoots), new(DeleteConfigMap),
		new(SupplyCA), new(RevertSecret), new(BlankSecret), new(DeleteSecret), new(DeleteRecords),
		new(SetPolicy), new(LiftPolicy), new(RemovePolicy), new(AllowReplacing), new(AllowAdopting),
		new(Renew), new(Revoke), new(RevokeFile), new(RevokeSerial), new(RotateCA), new(AddTenant), new(RemoveTenant),
		new(Backup), new(Restore), new(Purge), new(Once),
		new(Start), new(Stop), new(Crash), new(Wipe), new(DisturbWatches), new(StartPod),
		new(SetVault), new(RotateVault), new(Wait), new(WaitForCAEnd),
	}
}

// Verbs returns the verb of every type of action.
func Verbs() []string {
	var verbs []string
	for _, action := range Actions() {
		verbs = append(verbs, action.form().verb)
	}
	return verbs
}
