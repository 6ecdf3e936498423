# Seed 1010338: Secret pki/web moved from Issuer corp, which has a policy, to certlet-ca
pki: supply ca corp
pki: apply issuer corp --ca=corp
pki: set policy corp --own
pki: apply certificate web --issuer=corp
pki: apply certificate web
pki: apply certificate rogue
pki: annotate replaces rogue --issuer=corp
pki: apply issuer corp --ca=rogue
