apiVersion: v2
name: certlet
description: Certificates, trust bundles and kubeconfigs for one namespace
type: application
kubeVersion: ">=1.30.0-0"
version: 0.1.0
