# Secret pki/db moved from Issuer certlet-ca, which has a policy, to root, whose policy limits only tenants
pki: apply issuer self
pki: apply certificate root --issuer=self --is-ca
pki: apply issuer root --ca=root
pki: set policy certlet-ca --own
pki: certlet tenant add shop --issuer=root
pki: apply certificate db
pki: apply certificate db --issuer=root
