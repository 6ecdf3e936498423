# Seed 1010186: the roots in pki/trust refuse a certificate from Secret pki/web (valid from 2000-12-31 00:04:20), which lasts until 2001-03-31 00:04:20 +0000 UTC
pki: supply ca corp
pki: apply issuer corp --ca=corp
pki: apply certificate web --issuer=corp
pki: apply bundle trust --issuer=corp --crls
pki: delete secret corp
pki: wait 365d
pki: certlet backup tuesday
pki: supply ca corp
pki: restore tuesday
