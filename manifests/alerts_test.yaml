# For promtool test rules. Each case has a series that must fire and one that must not.
rule_files: [alerts.yaml]
tests:
- name: not ready, once for two replicas
  interval: 1m
  input_series:
  - {series: 'certlet_object_ready{namespace="team",pod="a",kind="Certificate",name="web"}', values: 0x30}
  - {series: 'certlet_object_ready{namespace="team",pod="b",kind="Certificate",name="web"}', values: 0x30}
  - {series: 'certlet_object_ready{namespace="team",pod="a",kind="Certificate",name="new"}', values: 0x5 1x25}
  alert_rule_test:
  - {alertname: CertletObjectNotReady, eval_time: 14m}
  - alertname: CertletObjectNotReady
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, kind: Certificate, name: web}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#an-object-is-not-ready
        summary: "Certificate web is not ready. Run: certlet status -n team Certificate/web"

- name: an hour's certificate that is not renewed, and one that is
  interval: 1m
  input_series:
  - {series: 'certlet_object_renewal_timestamp_seconds{namespace="team",pod="a",kind="Certificate",name="web"}', values: 2400x70}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",pod="a",kind="Certificate",name="web"}', values: 3600x70}
  - {series: 'certlet_object_renewal_timestamp_seconds{namespace="team",pod="b",kind="Certificate",name="web"}', values: 2400x70}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",pod="b",kind="Certificate",name="web"}', values: 3600x70}
  - {series: 'certlet_object_renewal_timestamp_seconds{namespace="team",pod="a",kind="Certificate",name="fine"}', values: 2400x41 4800x29}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",pod="a",kind="Certificate",name="fine"}', values: 3600x41 6000x29}
  alert_rule_test:
  - {alertname: CertletRenewalOverdue, eval_time: 50m}
  - {alertname: CertletExpiringSoon, eval_time: 50m}
  - alertname: CertletRenewalOverdue
    eval_time: 57m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, kind: Certificate, name: web}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#find-the-cause
        summary: "Certificate web is overdue for renewal. Run: certlet status -n team Certificate/web"
  - alertname: CertletExpiringSoon
    eval_time: 57m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, kind: Certificate, name: web}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#find-the-cause
        summary: "Certificate web expires soon, or has expired. Run: certlet status -n team Certificate/web"

- name: CAs that certlet does not renew, with 13 and 15 days left
  interval: 1m
  input_series:
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",kind="Issuer",name="old"}', values: 1123200x10}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",kind="Issuer",name="fine"}', values: 1296000x10}
  alert_rule_test:
  - alertname: CertletExpiringSoon
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, kind: Issuer, name: old}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#find-the-cause
        summary: "Issuer old expires soon, or has expired. Run: certlet status -n team Issuer/old"

- name: a CRL with 19 days left, once for two replicas; one with 23 is only just due
  interval: 1m
  input_series:
  - {series: 'certlet_crl_expiry_timestamp_seconds{namespace="team",pod="a",kind="Bundle",name="trust"}', values: 1641600x30}
  - {series: 'certlet_crl_expiry_timestamp_seconds{namespace="team",pod="b",kind="Bundle",name="trust"}', values: 1641600x30}
  - {series: 'certlet_crl_expiry_timestamp_seconds{namespace="team",pod="a",kind="Issuer",name="fine"}', values: 1987200x30}
  alert_rule_test:
  - {alertname: CertletCRLExpiring, eval_time: 14m}
  - alertname: CertletCRLExpiring
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, kind: Bundle, name: trust}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#a-crl-is-about-to-expire
        summary: >-
          A CRL of Bundle trust is not being renewed, and locks every client out when it lapses.
          Run: certlet status -n team Bundle/trust

- name: a revocation that stays pending, once for two replicas, and one that the CA takes after five minutes
  interval: 1m
  input_series:
  - {series: 'certlet_unsettled_revocations{namespace="team",pod="a",issuer="vault",state="pending"}', values: 1x30}
  - {series: 'certlet_unsettled_revocations{namespace="team",pod="b",issuer="vault",state="pending"}', values: 1x30}
  - {series: 'certlet_unsettled_revocations{namespace="team",pod="a",issuer="fine",state="pending"}', values: 1x5 stale}
  alert_rule_test:
  - {alertname: CertletRevocationUnsettled, eval_time: 14m}
  - alertname: CertletRevocationUnsettled
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, issuer: vault, state: pending}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/leaked-key.md#the-revocation-is-pending-or-refused
        summary: >-
          A revocation at Issuer vault is pending, so clients still accept that certificate.
          Run: certlet status -n team Issuer/vault

- name: a takeover, then no leader; another program's Lease is not ours
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{job="team/certlet",namespace="team",pod="a",name="certlet"}', values: 1x4 0x25}
  - {series: 'leader_election_master_status{job="team/certlet",namespace="team",pod="b",name="certlet"}', values: 0x5 1x9 0x14}
  - {series: 'leader_election_master_status{job="other",namespace="team",name="other"}', values: 0x30}
  alert_rule_test:
  - {alertname: CertletNoLeader, eval_time: 15m}
  - alertname: CertletNoLeader
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, name: certlet}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#certlet-is-down-or-has-no-leader
        summary: "No replica holds the Lease certlet in team, so nothing is renewed."

- name: one replica down, then both, then no target
  interval: 1m
  input_series:
  - {series: 'up{job="certlet",namespace="team",pod="a"}', values: 0x20 stale}
  - {series: 'up{job="certlet",namespace="team",pod="b"}', values: 1x10 0x9 stale}
  alert_rule_test:
  - {alertname: CertletDown, eval_time: 10m}
  - alertname: CertletDown
    eval_time: 18m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, job: certlet}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#certlet-is-down-or-has-no-leader
        summary: No replica of certlet can be scraped.
  - alertname: CertletDown
    eval_time: 30m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#certlet-is-down-or-has-no-leader
        summary: No replica of certlet can be scraped.

- name: a failing ACME server; bad nonces and one blip are normal
  interval: 1m
  input_series:
  - {series: 'certlet_acme_requests_total{namespace="team",host="bad.example.com",code="503"}', values: 0+1x30}
  - {series: 'certlet_acme_requests_total{namespace="team",host="good.example.com",code="400"}', values: 0+1x30}
  - {series: 'certlet_acme_requests_total{namespace="team",host="good.example.com",code="0"}', values: 0 1x29}
  alert_rule_test:
  - alertname: CertletACMEErrors
    eval_time: 30m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, host: bad.example.com}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/ca-down.md#a-ca-is-down
        summary: "The ACME server bad.example.com is unreachable, failing, or limiting requests from team."

- name: a queue that stands and a sync that hangs; a busy queue and an idle one are fine
  interval: 1m
  input_series:
  - {series: 'workqueue_depth{job="certlet",namespace="team",name="orders"}', values: 3x30}
  - {series: 'workqueue_work_duration_seconds_count{job="certlet",namespace="team",name="orders"}', values: 7x30}
  - {series: 'workqueue_longest_running_processor_seconds{job="certlet",namespace="team",name="issuers"}', values: 0+60x30}
  - {series: 'workqueue_depth{job="certlet",namespace="team",name="certificates"}', values: 90x30}
  - {series: 'workqueue_work_duration_seconds_count{job="certlet",namespace="team",name="certificates"}', values: 0+50x30}
  - {series: 'workqueue_depth{job="certlet",namespace="team",name="bundles"}', values: 0x30}
  - {series: 'workqueue_work_duration_seconds_count{job="certlet",namespace="team",name="bundles"}', values: 7x30}
  alert_rule_test:
  - alertname: CertletQueueStuck
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, name: orders}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#a-queue-is-stuck
        summary: "The queue orders in team is stuck. Read the leader's log."
    - exp_labels: {severity: warning, namespace: team, name: issuers}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#a-queue-is-stuck
        summary: "The queue issuers in team is stuck. Read the leader's log."

- name: a stored certificate with two days left, through a change of leader, and one with fifteen
  interval: 1m
  input_series:
  - {series: 'certlet_stored_certificate_expiry_timestamp_seconds{namespace="team",pod="a",kind="Secret",name="old",key="tls.crt",fingerprint="1"}', values: 172800x9 stale}
  - {series: 'certlet_stored_certificate_expiry_timestamp_seconds{namespace="team",pod="b",kind="Secret",name="old",key="tls.crt",fingerprint="1"}', values: _x10 172800x20}
  - {series: 'certlet_stored_certificate_expiry_timestamp_seconds{namespace="team",pod="b",kind="Secret",name="old",key="tls.crt",fingerprint="2"}', values: _x10 259200x20}
  - {series: 'certlet_stored_certificate_expiry_timestamp_seconds{namespace="team",pod="b",kind="Secret",name="fine",key="tls.crt",fingerprint="3"}', values: 1296000x30}
  alert_rule_test:
  - {alertname: CertletStoredCertificateExpiring, eval_time: 14m}
  - alertname: CertletStoredCertificateExpiring
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, kind: Secret, name: old, key: tls.crt}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#certlet-does-not-manage-the-certificate
        summary: "A certificate in tls.crt of Secret old expires within 14 days, or has expired. Run: certlet status -n team --all"

- name: a stale certificate with two days left, one with thirty, and a short one that is served as it should be
  interval: 1m
  input_series:
  - {series: 'certlet_served_expiry_timestamp_seconds{namespace="team",kind="Certificate",name="stale"}', values: 172800x30}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",kind="Certificate",name="stale"}', values: 7776000x30}
  - {series: 'certlet_served_expiry_timestamp_seconds{namespace="team",kind="Certificate",name="early"}', values: 2592000x30}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",kind="Certificate",name="early"}', values: 7776000x30}
  - {series: 'certlet_served_expiry_timestamp_seconds{namespace="team",kind="Certificate",name="short"}', values: 172800x30}
  - {series: 'certlet_object_expiry_timestamp_seconds{namespace="team",kind="Certificate",name="short"}', values: 172800x30}
  - {series: 'certlet_served_expiry_timestamp_seconds{namespace="team",kind="Pod",name="web-0"}', values: 1200x30}
  alert_rule_test:
  - {alertname: CertletServedCertificateExpiring, eval_time: 9m}
  - alertname: CertletServedCertificateExpiring
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, kind: Certificate, name: stale}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#the-program-serves-the-old-certificate
        summary: "Pods still serve an earlier certificate of Certificate stale, which expires within 14 days. Run: certlet status -n team Certificate/stale"
  - alertname: CertletStaleIdentity
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, name: web-0}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/pod-identity.md#the-pod-serves-an-old-identity
        summary: "Pod web-0 serves an identity that is about to expire, and is not being replaced. Run: kubectl describe -n team pod web-0"

- name: a pod that is overdue, one that renewed at another replica, and one whose last signer has gone
  interval: 1m
  input_series:
  - {series: 'certlet_identity_renewal_timestamp_seconds{namespace="team",pod="a",identity="overdue"}', values: 300x30}
  - {series: 'certlet_identity_renewal_timestamp_seconds{namespace="team",pod="a",identity="moved"}', values: 300x30}
  - {series: 'certlet_identity_renewal_timestamp_seconds{namespace="team",pod="b",identity="moved"}', values: _x4 2100x26}
  - {series: 'certlet_identity_renewal_timestamp_seconds{namespace="team",pod="a",identity="unknown"}', values: 300x30}
  - {series: 'certlet_identity_renewal_timestamp_seconds{namespace="team",pod="c",identity="unknown"}', values: _x4 2100x3 stale}
  alert_rule_test:
  - {alertname: CertletIdentityNotRenewed, eval_time: 9m}
  - alertname: CertletIdentityNotRenewed
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: team, identity: overdue}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/pod-identity.md#the-pod-does-not-renew-its-identity
        summary: "Pod overdue has not renewed its identity. Run: kubectl logs -n team overdue -c certlet-agent"

- name: a signer that keeps refusing, one that refused for ten minutes, and answers that are no refusals of tenants
  interval: 1m
  input_series:
  - {series: 'certlet_signing_requests_total{namespace="pki",pod="a",operation="sign",reason="PolicyDenied"}', values: 0+1x60}
  - {series: 'certlet_signing_requests_total{namespace="pki",pod="b",operation="sign",reason="PolicyDenied"}', values: 0+1x60}
  - {series: 'certlet_signing_requests_total{namespace="pki",pod="a",operation="describe",reason="NamespaceNotListed"}', values: 0+2x10 20x49}
  - {series: 'certlet_signing_requests_total{namespace="pki",pod="a",operation="describe",reason="OK"}', values: 0+2x60}
  - {series: 'certlet_signing_requests_total{namespace="pki",pod="a",operation="sign",reason="Ordering"}', values: 0+2x60}
  - {series: 'certlet_signing_requests_total{namespace="pki",pod="a",operation="identity",reason="TokenMissing"}', values: 0+2x60}
  alert_rule_test:
  - {alertname: CertletSignerRefuses, eval_time: 25m}
  - alertname: CertletSignerRefuses
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: pki, reason: PolicyDenied}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/tenants.md#the-signer-refuses-a-tenant
        summary: >-
          The signer in pki keeps refusing a tenant with PolicyDenied.
          Look for "Refused a request" in its log, or run certlet status in the tenant's namespace.

- name: a signer that is gone, one that no tenant reaches, and one whose replica was replaced
  interval: 1m
  input_series:
  - {series: 'certlet_signing_requests_total{namespace="gone",pod="a",operation="describe",reason="OK"}', values: 0+2x10 stale}
  - {series: 'certlet_signing_requests_total{namespace="shut",pod="a",operation="describe",reason="OK"}', values: 0+2x10 20x29}
  - {series: 'certlet_signing_requests_total{namespace="fine",pod="a",operation="describe",reason="OK"}', values: 0+2x10 stale}
  - {series: 'certlet_signing_requests_total{namespace="fine",pod="b",operation="describe",reason="OK"}', values: _x11 0+2x29}
  alert_rule_test:
  - {alertname: CertletSignerAway, eval_time: 20m}
  - alertname: CertletSignerAway
    eval_time: 30m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: gone}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/tenants.md#no-tenant-reaches-the-signer
        summary: >-
          No tenant reaches the signer in gone any more, so they renew nothing and hear of no revocation.
          Run: certlet status -n gone Certificate/certlet-signer
    - exp_labels: {severity: critical, namespace: shut}
      exp_annotations:
        runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/tenants.md#no-tenant-reaches-the-signer
        summary: >-
          No tenant reaches the signer in shut any more, so they renew nothing and hear of no revocation.
          Run: certlet status -n shut Certificate/certlet-signer
