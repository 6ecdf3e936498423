# As much of OpenShift's Route API as certlet uses.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routes.route.openshift.io
spec:
  group: route.openshift.io
  names: {kind: Route, plural: routes, singular: route}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            required: [to]
            properties:
              host: {type: string}
              subdomain: {type: string}
              wildcardPolicy: {type: string, enum: [None, Subdomain], default: None}
              to: {type: object, properties: {kind: {type: string}, name: {type: string}}}
              tls:
                type: object
                required: [termination]
                properties:
                  termination: {type: string, enum: [edge, reencrypt, passthrough]}
                  insecureEdgeTerminationPolicy: {type: string, enum: [Allow, None, Redirect]}
                  certificate: {type: string}
                  key: {type: string}
                  caCertificate: {type: string}
                  destinationCACertificate: {type: string}
                  externalCertificate: {type: object, properties: {name: {type: string}}}
                x-kubernetes-validations:
                - rule: "!has(self.certificate) || !has(self.externalCertificate) && self.termination != 'passthrough'"
                  message: a certificate goes with neither externalCertificate nor passthrough
---
# A project's admin may create on custom-host, and not update.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: routes-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [route.openshift.io], resources: [routes/custom-host], verbs: [create]}
---
# A change of certificate takes that permission. The refusal quotes the key, as OpenShift's does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: routes-custom-host
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [route.openshift.io], apiVersions: [v1], resources: [routes], operations: [UPDATE]}
  validations:
  - expression: >-
      !has(object.spec.tls) || !has(object.spec.tls.key) || object.spec.tls.key == oldObject.spec.?tls.?key.orValue('') ||
      authorizer.group('route.openshift.io').resource('routes').subresource('custom-host')
      .namespace(request.namespace).check('create').allowed()
    messageExpression: >-
      'spec.tls.key: Invalid value: ' + string(object.spec.tls.key).replace('\n', ' ') + ': no permission to set certificate fields'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: routes-custom-host
spec: {policyName: routes-custom-host, validationActions: [Deny]}
---
# externalCertificate takes the same permission, and the router must be allowed to get, list and watch the Secret.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: routes-external-certificate
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [route.openshift.io], apiVersions: [v1], resources: [routes], operations: [CREATE, UPDATE]}
  matchConditions:
  - {name: external, expression: has(object.spec.tls) && has(object.spec.tls.externalCertificate)}
  validations:
  - expression: >-
      authorizer.group('route.openshift.io').resource('routes').subresource('custom-host')
      .namespace(request.namespace).check('create').allowed()
    message: no permission to set certificate fields
  - expression: >-
      authorizer.serviceAccount('openshift-ingress', 'router').group('').resource('secrets')
      .namespace(request.namespace).name(object.spec.tls.externalCertificate.name).check('get').allowed()
    message: the router may not get the Secret
  - expression: >-
      authorizer.serviceAccount('openshift-ingress', 'router').group('').resource('secrets')
      .namespace(request.namespace).name(object.spec.tls.externalCertificate.name).check('list').allowed()
    message: the router may not list the Secret
  - expression: >-
      authorizer.serviceAccount('openshift-ingress', 'router').group('').resource('secrets')
      .namespace(request.namespace).name(object.spec.tls.externalCertificate.name).check('watch').allowed()
    message: the router may not watch the Secret
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: routes-external-certificate
spec: {policyName: routes-external-certificate, validationActions: [Deny]}
