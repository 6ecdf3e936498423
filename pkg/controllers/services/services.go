// Package services keeps a Certificate for each Service that asks for one.
package services

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/controllers/clusterdomain"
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
				"The cluster's DNS domain. By default it is read from resolv.conf, or else "+clusterdomain.Default+".")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			if _, valid := clusterdomain.Parse(domain); domain != "" && !valid {
				return rbac.Grant{}, fmt.Errorf("--cluster-domain: %q is not a domain such as %s", domain, clusterdomain.Default)
			}
			return derived.Needs(instance, rbac.Rule("services", "list", "watch")), nil
		},
		New: func(env controllers.Env) (controllers.Controller, error) {
			domain := clusterdomain.Find(domain)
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
