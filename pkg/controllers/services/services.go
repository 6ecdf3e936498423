// Package services keeps a Certificate for each Service that asks for one.
package services

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/controllers/derived"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor describes the services controller.
func Descriptor() controllers.Descriptor {
	var domain string
	return controllers.Descriptor{
		Name: "services",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.StringVar(&domain, "cluster-domain", "",
				"The cluster's DNS domain. By default it is read from resolv.conf, or else "+defaultDomain+".")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			if _, valid := parseDomain(domain); domain != "" && !valid {
				return rbac.Grant{}, fmt.Errorf("--cluster-domain: %q is not a domain such as %s", domain, defaultDomain)
			}
			return derived.Needs(instance, rbac.Rule("services", "list", "watch")), nil
		},
		New: func(env controllers.Env) (controllers.Controller, error) {
			domain := clusterDomain(domain)
			loop := derived.Parents[*corev1.Service]{
				Name: "services", APIVersion: "v1", Kind: "Service",
				Cache:  informers.For[*corev1.Service](env.Informers, informers.Resource{Group: env.Client.CoreV1().RESTClient(), Name: "services"}),
				Asks:   names.ServingCertAnnotation,
				Wanted: func(service *corev1.Service) ([]spec.Certificate, error) { return wanted(service, domain), nil },
			}.Loop(env)
			return controllers.Controller{Loops: []controllers.Loop{loop}}, nil
		},
	}
}

func clusterDomain(given string) string {
	if domain, valid := parseDomain(given); valid {
		return domain
	}
	// A missing file has no search list, like an empty one.
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")
	if domain, found := searchedDomain(resolvConf); found {
		klog.InfoS("Found the cluster domain in resolv.conf", "domain", domain)
		return domain
	}
	klog.InfoS("resolv.conf names no cluster domain, so the usual one is assumed. If yours differs, set --cluster-domain",
		"domain", defaultDomain)
	return defaultDomain
}

func wanted(service *corev1.Service, domain string) []spec.Certificate {
	inNamespace := service.Name + "." + service.Namespace
	hosts := []string{service.Name, inNamespace, inNamespace + ".svc", inNamespace + ".svc." + domain}
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		for _, host := range hosts {
			hosts = append(hosts, "*."+host)
		}
	}
	return []spec.Certificate{{
		SecretName: strings.TrimSpace(service.Annotations[names.ServingCertAnnotation]),
		DNSNames:   hosts,
		Usages:     []string{"digital signature", "server auth", "client auth"},
		PrivateKey: spec.PrivateKey{Algorithm: pki.ECDSA},
	}}
}
