# The Bundle said TargetNotOurs of the ca.crl that it had written after the backup
pki: apply bundle trust
pki: certlet backup monday
pki: apply bundle trust --crls
pki: restore monday
pki: apply bundle trust --crls
pki: wait 1h
