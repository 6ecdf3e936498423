# Seed 1798702775: rotate-ca --compromised withdrew the root, and then failed as if it had changed nothing
pki: apply issuer self
pki: apply certificate root --issuer=self --is-ca
pki: apply issuer root --ca=root
pki: delete configmap root.certificate
pki: certlet rotate-ca root --compromised
pki: wait 1h
