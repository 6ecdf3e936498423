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
              to: {type: object, properties: {name: {type: string}}}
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
