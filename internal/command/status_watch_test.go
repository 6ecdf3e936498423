package command_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

func TestWatchShowsEachChangeOnce(t *testing.T) {
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"status", "--watch"}, `^KIND .*\nIssuer +self +true .*\nCertificate +web +false .* IssuerNotFound\n` +
			`Certificate +web +true .* Ready\nCertificate +web +false .* Deleted\n$`},
		{[]string{"status", "-w", "web"}, `(?s)^Certificate/web is not ready \(IssuerNotFound\).*\nCertificate/web is ready.*\(Deleted\)`},
		{[]string{"status", "-w", "web", "-o", "yaml"}, `(?s)^---\n.*\nready: false\n.*\n---\n.*\nready: true\n.*\nreason: Deleted\n$`},
	} {
		controllertest.RunStory(t, func(s *controllertest.Story) {
			s.PutObject(objects.Issuer, "self", "selfSigned: {}")
			watch := s.Background(s.T.Context(), inprocess.Command{Namespace: controllertest.Namespace, Args: c.args})
			// Each step falls between two looks, and the whole outlasts the default --timeout.
			s.Pass(5*time.Minute + time.Second/2)
			s.PutObject(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: absent}"))
			s.Pass(10 * time.Second)
			s.PutObject(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: self}"))
			s.Pass(10 * time.Second)
			s.RemoveObject(objects.Certificate, "web")
			s.Pass(10 * time.Second)

			result := watch.Stop()
			if result.Status != 0 || !regexp.MustCompile(c.want).MatchString(result.Stdout) {
				s.T.Errorf("%v: exit status %d:\n%s%s", c.args, result.Status, result.Stdout, result.Stderr)
			}
		})
	}
}

func TestAWaitEndsWithItsTimeOut(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.PutObject(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: absent}"))
		s.Pass(time.Second)
		s.ExpectText(s.Succeeds("status", "--watch", "--timeout=10s"), "IssuerNotFound")

		args := []string{"status", "web", "--wait", "--timeout=10s"}
		wait := s.Background(s.T.Context(), inprocess.Command{Namespace: controllertest.Namespace, Args: args})
		s.Pass(time.Minute)
		result := wait.Stop()
		eachReasonOnce := regexp.MustCompile(
			`^waiting up to \w+ more .*\nCertificate/web is not ready \(IssuerNotFound\).*\n.*stopped waiting.*\n$`)
		if result.Status != 2 || !eachReasonOnce.MatchString(result.Stderr) {
			s.T.Errorf("exit status %d:\n%s", result.Status, result.Stderr)
		}
	})
}
