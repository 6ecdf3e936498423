apiVersion: v2
name: shop
description: A chart that was written for cert-manager
version: 1.0.0
