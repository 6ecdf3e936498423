# Seed 1002572: a certificate from Secret shop/web (valid from 2000-01-01 00:07:30) moved to a CA that a client which loaded shop/trust just now does not accept
pki: apply issuer self
pki: apply certificate root --issuer=self --is-ca
pki: apply issuer root --ca=root
pki: set policy root --tenants
shop: start daemon
shop: apply issuer platform --remote=root
shop: apply certificate web --issuer=platform
shop: apply bundle trust --issuer=platform
pki: certlet rotate-ca root
pki: certlet rotate-ca root --drop-previous --force
pki: certlet rotate-ca root
