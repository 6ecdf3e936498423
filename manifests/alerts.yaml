# Prometheus rules for certlet; see docs/monitoring.md. They expect a namespace
# label, and a job whose name contains "certlet". Every replica exports the object
# gauges, so each rule first reduces them to one series for an object.
groups:
- name: certlet
  rules:
  - alert: CertletObjectNotReady
    expr: max by (namespace, kind, name) (certlet_object_ready) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#an-object-is-not-ready
      summary: "{{ $labels.kind }} {{ $labels.name }} is not ready. Run: certlet status -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.name }}"

  - alert: CertletRenewalOverdue
    expr: max by (namespace, kind, name) (certlet_object_renewal_timestamp_seconds) < time()
    for: 15m
    labels: {severity: warning}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#find-the-cause
      summary: "{{ $labels.kind }} {{ $labels.name }} is overdue for renewal. Run: certlet status -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.name }}"

  # Lifetimes run from minutes to years, so "soon" is the last third of the time
  # from renewal to expiry. For what certlet does not renew it is 14 days.
  - alert: CertletExpiringSoon
    expr: |
      max by (namespace, kind, name) (certlet_object_expiry_timestamp_seconds) - time()
      < (
        max by (namespace, kind, name) (certlet_object_expiry_timestamp_seconds - certlet_object_renewal_timestamp_seconds) / 3
        or
        max by (namespace, kind, name) (certlet_object_expiry_timestamp_seconds) * 0 + 14 * 86400
      )
    for: 2m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#find-the-cause
      summary: "{{ $labels.kind }} {{ $labels.name }} expires soon, or has expired. Run: certlet status -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.name }}"

  # From the expiries controller. certlet renews none of these, so someone needs time to.
  - alert: CertletStoredCertificateExpiring
    expr: min by (namespace, kind, name, key) (certlet_stored_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#certlet-does-not-manage-the-certificate
      summary: >-
        A certificate in {{ $labels.key }} of {{ $labels.kind }} {{ $labels.name }} expires within 14 days, or has expired.
        Run: certlet status -n {{ $labels.namespace }} --all

  # A CRL lasts 30 days and is renewed after 7. Once it lapses, servers that check it refuse every client.
  - alert: CertletCRLExpiring
    expr: max by (namespace, kind, name) (certlet_crl_expiry_timestamp_seconds) - time() < 20 * 86400
    for: 15m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#a-crl-is-about-to-expire
      summary: >-
        A CRL of {{ $labels.kind }} {{ $labels.name }} is not being renewed, and locks every client out when it lapses.
        Run: certlet status -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.name }}

  - alert: CertletRevocationUnsettled
    expr: max by (namespace, issuer, state) (certlet_unsettled_revocations) > 0
    for: 15m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/leaked-key.md#the-revocation-is-pending-or-refused
      summary: >-
        A revocation at Issuer {{ $labels.issuer }} is {{ $labels.state }}, so clients still accept that certificate.
        Run: certlet status -n {{ $labels.namespace }} Issuer/{{ $labels.issuer }}

  # From the probes controller. The wait is longer than a kubelet takes to update a mounted Secret.
  - alert: CertletServedCertificateExpiring
    expr: |
      min by (namespace, kind, name) (certlet_served_expiry_timestamp_seconds{kind="Certificate"})
      < max by (namespace, kind, name) (certlet_object_expiry_timestamp_seconds)
      < time() + 14 * 86400
    for: 10m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/expired-certificate.md#the-program-serves-the-old-certificate
      summary: >-
        Pods still serve an earlier certificate of Certificate {{ $labels.name }}, which expires within 14 days.
        Run: certlet status -n {{ $labels.namespace }} Certificate/{{ $labels.name }}

  # A pod that is about to be evicted has no series.
  - alert: CertletStaleIdentity
    expr: min by (namespace, name) (certlet_served_expiry_timestamp_seconds{kind="Pod"})
    for: 2m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/pod-identity.md#the-pod-serves-an-old-identity
      summary: >-
        Pod {{ $labels.name }} serves an identity that is about to expire, and is not being replaced.
        Run: kubectl describe -n {{ $labels.namespace }} pod {{ $labels.name }}

  # Each replica knows only of the identities that it signed. If the replica that signed the last one has gone, nothing can be said.
  - alert: CertletIdentityNotRenewed
    expr: |
      max by (namespace, identity) (certlet_identity_renewal_timestamp_seconds)
      == max by (namespace, identity) (max_over_time(certlet_identity_renewal_timestamp_seconds[1d]))
      < time()
    for: 5m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/pod-identity.md#the-pod-does-not-renew-its-identity
      summary: >-
        Pod {{ $labels.identity }} has not renewed its identity.
        Run: kubectl logs -n {{ $labels.namespace }} {{ $labels.identity }} -c certlet-agent

  - alert: CertletNoLeader
    expr: max by (namespace, name) (leader_election_master_status{job=~".*certlet.*"}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#certlet-is-down-or-has-no-leader
      summary: "No replica holds the Lease {{ $labels.name }} in {{ $labels.namespace }}, so nothing is renewed."

  # With no replica to scrape, every other rule is silent.
  - alert: CertletDown
    expr: max by (namespace, job) (up{job=~".*certlet.*"}) == 0 or absent(up{job=~".*certlet.*"})
    for: 5m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#certlet-is-down-or-has-no-leader
      summary: No replica of certlet can be scraped.

  # Other 4xx answers are part of the protocol, or show as an object that is not ready.
  - alert: CertletACMEErrors
    expr: sum by (namespace, host) (increase(certlet_acme_requests_total{code=~"0|429|5.."}[1h])) > 3
    for: 15m
    labels: {severity: warning}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/ca-down.md#a-ca-is-down
      summary: "The ACME server {{ $labels.host }} is unreachable, failing, or limiting requests from {{ $labels.namespace }}."

  # A refused tenant asks again within 10 minutes. The reasons that are left out are steps on the way to a certificate.
  - alert: CertletSignerRefuses
    expr: |
      sum by (namespace, reason) (increase(certlet_signing_requests_total{
        operation=~"describe|sign|revoke", reason!~"OK|Narrowed|SignerChanged|Ordering|SelfCheckPending|AwaitingPropagation"
      }[15m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/tenants.md#the-signer-refuses-a-tenant
      summary: >-
        The signer in {{ $labels.namespace }} keeps refusing a tenant with {{ $labels.reason }}.
        Look for "Refused a request" in its log, or run certlet status in the tenant's namespace.

  # Tenants ask every 30 seconds. This also fires if the signer runs, but its Service or a NetworkPolicy keeps them out.
  - alert: CertletSignerAway
    expr: |
      sum by (namespace) (increase(certlet_signing_requests_total{operation="describe"}[1d])) > 0
      unless
      sum by (namespace) (increase(certlet_signing_requests_total{operation="describe"}[5m])) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/tenants.md#no-tenant-reaches-the-signer
      summary: >-
        No tenant reaches the signer in {{ $labels.namespace }} any more, so they renew nothing and hear of no revocation.
        Run: certlet status -n {{ $labels.namespace }} Certificate/certlet-signer

  - alert: CertletQueueStuck
    expr: |
      max by (namespace, name) (
        workqueue_longest_running_processor_seconds{job=~".*certlet.*"} > 600
        or
        workqueue_depth{job=~".*certlet.*"} > 0 and rate(workqueue_work_duration_seconds_count{job=~".*certlet.*"}[10m]) == 0
      )
    for: 5m
    labels: {severity: warning}
    annotations:
      runbook_url: https://github.com/certlet/certlet/blob/main/docs/runbooks/other-alerts.md#a-queue-is-stuck
      summary: "The queue {{ $labels.name }} in {{ $labels.namespace }} is stuck. Read the leader's log."
