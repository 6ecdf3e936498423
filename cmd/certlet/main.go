// Command certlet gives one Kubernetes namespace its certificates, trust
// bundles and kubeconfigs.
package main

import (
	"os"

	"github.com/certlet/certlet/cmd/certlet/app"
)

func main() {
	os.Exit(app.Main(app.Config{}))
}
