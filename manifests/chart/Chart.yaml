apiVersion: v2
name: certlet
description: Certificates, trust bundles and kubeconfigs for one namespace
type: application
kubeVersion: ">=1.30.0-0"
# make release replaces both with the version of the tag.
version: 1.0.0
appVersion: v1.0.0
