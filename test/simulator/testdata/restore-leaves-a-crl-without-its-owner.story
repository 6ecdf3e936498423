# Seed 1010186: Bundle pki/trust has all its sources, and says CRLMissing: there is no CRL for "CN=Supplied root 1" (SHA-256 ba0a1b02), so nginx and PostgreSQL refuse all below it; add the Issuer that has its key as a source, append its CRL yourself, or drop a previous root with certlet rotate-ca --drop-previous
pki: supply ca corp
pki: apply issuer corp --ca=corp
pki: apply bundle trust --issuer=corp --crls
pki: delete secret corp
pki: wait 365d
pki: certlet backup tuesday
pki: supply ca corp
pki: restore tuesday
pki: wait 1h
