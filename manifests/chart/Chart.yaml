apiVersion: v2
name: certlet
description: Certificates, trust bundles and kubeconfigs for one namespace
type: application
version: 0.1.0
