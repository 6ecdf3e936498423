package objects

// SecretName returns the name of the Secret that the object writes or, for an Issuer, that holds its key. It returns "" if there is none.
func (o *Object) SecretName() string {
	switch {
	case o.Certificate != nil:
		return o.Certificate.SecretName
	case o.Kubeconfig != nil:
		return o.Kubeconfig.SecretName
	case o.Bundle != nil && o.Bundle.Target.Secret != nil:
		return o.Bundle.Target.Secret.Name
	case o.Issuer != nil:
		return o.Issuer.KeySecret()
	}
	return ""
}

// IsCertificateFor reports whether the object is a valid Certificate whose spec names this Secret. The object may be nil.
// If it is not, nothing renews the certificate that it once wrote there.
func (o *Object) IsCertificateFor(secret string) bool {
	return o != nil && o.Certificate != nil && o.Certificate.SecretName == secret
}
