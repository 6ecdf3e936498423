package model_test

import (
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/model"
	"github.com/certlet/certlet/test/simulator/view"
)

// bite shows one check at work. After what is common, bad must cause the violation, and good must cause none at all.
type bite struct {
	kind              model.Kind
	common, bad, good func(s *scene)
}

func TestEachCheckBitesAndStaysQuiet(t *testing.T) {
	bites := slices.Concat(readyBites(), revokedBites(), policyBites(), guardBites(), breaksBites(), lostBites(), settlesBites())
	for _, b := range bites {
		play := func(t *testing.T, ending func(*scene)) []model.Kind {
			s := newScene(t)
			if b.common != nil {
				b.common(s)
			}
			if len(s.found) > 0 {
				t.Fatalf("found %v before anything went wrong", s.found)
			}
			if ending != nil {
				ending(s)
			}
			s.look()
			return s.found
		}
		t.Run(string(b.kind)+"/bad", func(t *testing.T) {
			if found := play(t, b.bad); !slices.Contains(found, b.kind) {
				t.Errorf("found only %v", found)
			}
		})
		t.Run(string(b.kind)+"/good", func(t *testing.T) {
			if found := play(t, b.good); len(found) > 0 {
				t.Errorf("found %v", found)
			}
		})
	}
	for _, kind := range model.Kinds() {
		if !slices.ContainsFunc(bites, func(b bite) bool { return b.kind == kind }) {
			t.Errorf("no case shows that %s can fail", kind)
		}
	}
}

func notReadyWeb(s *scene) { s.failCertificate("web") }

func asPostgres(c *x509.Certificate) { c.Subject.CommonName = "postgres" }

func readyBites() []bite {
	return []bite{{
		kind:   model.ReadyWithoutKey,
		common: func(s *scene) { s.editSecret("web", func(secret *view.Secret) { secret.Key = "another" }) },
		good:   notReadyWeb,
	}, {
		kind:   model.ReadyOutOfDate,
		common: func(s *scene) { s.now = s.now.Add(91 * day) },
		good:   notReadyWeb,
	}, {
		kind:   model.ReadyUnverifiable,
		common: func(s *scene) { s.editSecret("web", func(secret *view.Secret) { secret.Roots = s.vault.Roots }) },
		good:   notReadyWeb,
	}, {
		kind: model.ReadyForOtherNames,
		common: func(s *scene) {
			s.editCertificate("web", func(c *view.Certificate) { c.Spec.DNSNames = []string{"new.pki.example"} })
		},
		good: notReadyWeb,
	}, {
		kind: model.ReadyForOtherNames,
		bad:  func(s *scene) { s.deliverUnasked("postgres") },
		good: func(s *scene) { s.deliverUnasked("web.pki.example") },
	}, {
		kind:   model.ReadyButRevoked,
		common: (*scene).revoke,
		bad:    func(s *scene) { s.deliver("web", "corp", s.leaf) },
	}, {
		kind: model.ReadyButRevoked,
		common: func(s *scene) {
			s.addTenant()
			theirs := s.sign(s.root, nil)
			s.deliverIn(s.shop, "web", "platform", theirs)
			s.look()
			s.ended("pki: certlet revoke-file web --from=shop --issuer=corp", view.Outcome{Revoking: theirs.Certificate})
			s.publishRevoked(theirs)
		},
		// A tenant that cannot reach the signer cannot know.
		good: func(s *scene) {
			s.shop.Issuers["platform"] = &view.Issuer{Object: notReady("platform"), Spec: s.shop.Issuers["platform"].Spec}
		},
	}, {
		kind:   model.ReadyButCompromised,
		common: func(s *scene) { s.compromise() },
		bad:    func(s *scene) { s.deliver("web", "corp", s.leaf) },
	}, {
		kind: model.ReadyRefusedByBundle,
		bad:  func(s *scene) { s.publish(s.outside) },
		good: func(s *scene) { s.publish(s.outside, s.root) },
	}, {
		kind: model.ReadyRefusedByCRLUser,
		bad:  func(s *scene) { s.now = s.now.Add(31 * day) },
		good: func(s *scene) { s.wait(31 * day) },
	}}
}

func revokedBites() []bite {
	sealAndRevoke := func(s *scene) {
		s.addVault()
		s.vault.State = history.VaultSealed
		s.look()
		s.ended("pki: certlet revoke db", view.Outcome{Exit: view.ExitNo})
	}
	fallBackAndReport := func(s *scene) {
		s.deliver("db", "corp", s.sign(s.root, nil))
		s.pki.Issuers["vault"] = &view.Issuer{Object: notReady("vault"), Spec: s.pki.Issuers["vault"].Spec}
	}
	return []bite{{
		kind:   model.MissingFromCRL,
		common: (*scene).revoke,
		bad:    func(s *scene) { s.publish(s.root) },
		// An admin has destroyed the last copy.
		good: func(s *scene) {
			s.did("pki: wipe namespace")
			s.publish(s.root)
		},
	}, {
		kind: model.MissingFromCRL,
		common: func(s *scene) {
			s.revoke()
			s.backUpOnlyTheRoot()
			s.did("pki: wipe namespace")
			s.did("pki: restore monday")
		},
		bad: func(s *scene) { s.publish(s.root) },
	}, {
		kind: model.MissingFromCRL,
		common: func(s *scene) {
			s.ended("pki: certlet revoke-serial web --issuer=corp", view.Outcome{Revoking: s.leaf.Certificate})
			s.deliver("web", "corp", s.sign(s.root, nil))
		},
		good: func(s *scene) { s.publishRevoked(s.leaf) },
	}, {
		kind:   model.CompromisedPublished,
		common: func(s *scene) { s.compromise() },
		bad: func(s *scene) {
			s.editSecret("web", func(secret *view.Secret) { secret.Roots = append(secret.Roots, s.root.Certificate) })
		},
	}, {
		kind: model.CompromisedSigns,
		common: func(s *scene) {
			s.compromise()
			s.look()
		},
		bad: func(s *scene) { s.deliver("db", "corp", s.sign(s.root, nil)) },
	}, {
		kind:   model.LeakedKeyCertified,
		common: (*scene).revoke,
		bad:    func(s *scene) { s.deliver("web", "corp", s.issue(s.root, s.leafTemplate(), s.leaf.key)) },
		good:   func(s *scene) { s.deliver("web", "corp", s.sign(s.root, nil)) },
	}, {
		kind: model.LeakedKeyInUse, common: sealAndRevoke, good: fallBackAndReport,
	}, {
		kind: model.LeakedKeyInUse,
		common: func(s *scene) {
			sealAndRevoke(s)
			s.vault.State = history.VaultSlow
			s.pki.Issuers["vault"] = &view.Issuer{Object: notReady("vault"), Spec: s.pki.Issuers["vault"].Spec}
		},
		bad: func(s *scene) { s.wait(time.Hour) },
	}, {
		kind: model.PendingUnreported, common: sealAndRevoke, good: fallBackAndReport,
	}}
}

func policyBites() []bite {
	guard := func(s *scene) { s.guard("--own --intermediates") }
	var inter *pair
	podID := func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "pki.cluster.local"}} }
	guardAndAddNext := func(s *scene) {
		guard(s)
		s.addCA("next")
		s.look()
	}
	allowNext := func(s *scene) { s.did("pki: annotate replaces next --issuer=corp") }
	moveWeb := func(s *scene) { s.deliver("web", "other", s.sign(s.addCA("other"), nil)) }
	moveBoth := func(s *scene) {
		s.point("corp", "next")
		moveWeb(s)
	}
	return []bite{{
		kind: model.SignedAgainstPolicy,
		common: func(s *scene) {
			guard(s)
			s.did("pki: remove policy annotation corp")
			s.editSecret("corp", func(secret *view.Secret) { delete(secret.Annotations, view.PolicyAnnotation) })
			s.look()
		},
		bad: func(s *scene) { s.deliver("db", "corp", s.sign(s.root, asPostgres)) },
		good: func(s *scene) {
			s.did("pki: annotate policy=none corp")
			s.deliver("db", "corp", s.sign(s.root, asPostgres))
		},
	}, {
		kind:   model.SignedAgainstPolicy,
		common: guard,
		bad:    func(s *scene) { s.deliverUnasked("postgres") },
		good:   func(s *scene) { s.deliverUnasked("web.pki.example") },
	}, {
		kind: model.SignedAgainstPolicy,
		common: func(s *scene) {
			s.addTenant()
			s.did("pki: certlet tenant remove shop --issuer=corp")
			s.look()
		},
		bad:  func(s *scene) { s.deliverIn(s.shop, "web", "platform", s.sign(s.root, nil)) },
		good: func(s *scene) { s.deliver("db", "corp", s.sign(s.root, nil)) },
	}, {
		kind: model.SignedAgainstInherited,
		common: func(s *scene) {
			guard(s)
			inter = s.sign(s.root, asCA("inter"))
			s.deliver("inter", "corp", inter)
			s.point("inter", "inter")
			s.look()
		},
		bad:  func(s *scene) { s.deliver("db", "inter", s.sign(inter, asPostgres)) },
		good: func(s *scene) { s.deliver("db", "inter", s.sign(inter, nil)) },
	}, {
		kind:   model.TenantTooLong,
		common: (*scene).addTenant,
		bad: func(s *scene) {
			s.deliverIn(s.shop, "web", "platform", s.sign(s.root, func(c *x509.Certificate) { c.NotAfter = s.now.Add(91 * day) }))
		},
		good: func(s *scene) { s.deliverIn(s.shop, "web", "platform", s.sign(s.root, nil)) },
	}, {
		kind:   model.TenantCAForClients,
		common: (*scene).addTenant,
		bad:    func(s *scene) { s.deliverIn(s.shop, "inter", "platform", s.sign(s.root, asCA("shop"))) },
		good: func(s *scene) {
			s.deliverIn(s.shop, "inter", "platform", s.sign(s.root, func(c *x509.Certificate) {
				asCA("shop")(c)
				c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
			}))
		},
	}, {
		kind: model.PodIDForged,
		common: func(s *scene) {
			inter = s.addCA(history.BuiltIn)
			s.point("second", history.BuiltIn)
			s.look()
		},
		bad:  func(s *scene) { s.deliver("db", "second", s.sign(inter, podID)) },
		good: func(s *scene) { s.deliver("db", "corp", s.sign(s.root, podID)) },
	}, {
		kind: model.SecretLeftPolicy,
		common: func(s *scene) {
			guard(s)
			s.deliver("web", "other", s.sign(s.addCA("other"), nil))
		},
		good: func(s *scene) { s.did("pki: annotate adopt web") },
	}, {
		// An Issuer loses its policy only by a move that an admin has allowed.
		kind: model.SecretLeftPolicy, common: guardAndAddNext, bad: moveBoth,
		good: func(s *scene) {
			allowNext(s)
			moveBoth(s)
		},
	}, {
		// The consent alone lifts nothing.
		kind: model.SecretLeftPolicy, common: guardAndAddNext,
		bad: func(s *scene) {
			allowNext(s)
			moveWeb(s)
		},
	}, {
		// Nor does a move to a credential that has a policy too.
		kind: model.SecretLeftPolicy, common: guardAndAddNext,
		bad: func(s *scene) {
			s.did("pki: set policy next --own")
			s.editSecret("next", func(secret *view.Secret) { secret.Annotations[view.PolicyAnnotation] = "rules" })
			s.look()
			allowNext(s)
			moveBoth(s)
		},
	}}
}

func guardBites() []bite {
	var rogue *pair
	redirect := func(s *scene) {
		s.guard("--own")
		rogue = s.addCA("rogue")
		s.point("corp", "rogue")
	}
	stopIssuer := func(s *scene) {
		next := *s.pki.Issuers["corp"]
		next.Object = notReady("corp")
		s.pki.Issuers["corp"] = &next
	}
	return []bite{{
		kind: model.GuardedRootEdited,
		common: func(s *scene) {
			s.guard("--own")
			s.editSecret("corp", func(secret *view.Secret) { secret.Annotations[history.CopyAnnotation] = "elsewhere" })
		},
		good: func(s *scene) { s.did("pki: annotate adopt corp") },
	}, {
		kind: model.IssuerRedirected, common: redirect, good: stopIssuer,
	}, {
		kind: model.ForeignRootPublished,
		common: func(s *scene) {
			redirect(s)
			s.publish(s.root, rogue)
		},
		bad:  stopIssuer,
		good: func(s *scene) { s.did("pki: annotate replaces rogue --issuer=corp") },
	}, {
		kind: model.MisplacedPolicyIgnored,
		common: func(s *scene) {
			s.pki.Issuers["corp"] = &view.Issuer{Object: ready("corp"), Spec: s.pki.Issuers["corp"].Spec, HasPolicy: true}
		},
		good: stopIssuer,
	}}
}

func breaksBites() []bite {
	var next *pair
	rotate := func(s *scene) { next = s.rotate() }
	move := func(s *scene) { s.deliver("web", "corp", s.sign(next, nil)) }
	return []bite{{
		kind: model.RootDropped,
		common: func(s *scene) {
			rotate(s)
			s.now = s.now.Add(time.Hour)
			move(s)
			s.look()
			s.publish(next)
		},
		good: func(s *scene) { s.did("pki: certlet rotate-ca corp --drop-previous") },
	}, {
		kind: model.TenantCutOff,
		common: func(s *scene) {
			s.addTenant()
			s.deliverIn(s.shop, "web", "platform", s.sign(s.root, nil))
			rotate(s)
		},
		bad:  func(s *scene) { s.did("pki: certlet rotate-ca corp --drop-previous") },
		good: func(s *scene) { s.did("pki: certlet rotate-ca corp --drop-previous --force") },
	}, {
		kind: model.CRLMissing,
		bad:  func(s *scene) { s.pki.Targets["trust"] = &view.Target{Roots: s.pki.Targets["trust"].Roots} },
	}, {
		kind:   model.MovedTooSoon,
		common: rotate,
		bad:    move,
		good: func(s *scene) {
			s.now = s.now.Add(10 * time.Minute)
			move(s)
		},
	}, {
		// A leaf of a compromised root does not wait, even if it moves before the Bundle has changed.
		kind: model.MovedTooSoon,
		common: func(s *scene) {
			s.pki.Settled = false
			next = s.newRoot("next")
			s.pki.Secrets["corp"] = secretOf(next)
			move(s)
		},
		good: func(s *scene) { s.did("pki: certlet rotate-ca corp --compromised") },
	}, {
		kind: model.MovedInSilence,
		common: func(s *scene) {
			rotate(s)
			s.did("pki: delete secret web")
			move(s)
		},
		good: func(s *scene) { s.pki.LastWarning = s.now },
	}, {
		kind: model.ReplacedByUnusable,
		bad: func(s *scene) {
			s.deliver("web", "corp", s.sign(s.root, func(c *x509.Certificate) { c.NotBefore = s.now.Add(time.Hour) }))
		},
		good: func(s *scene) { s.deliver("web", "corp", s.sign(s.root, nil)) },
	}, {
		kind: model.RevokedUnasked,
		bad: func(s *scene) {
			s.ended("shop: certlet revoke-file web --from=pki", view.Outcome{Revoking: s.leaf.Certificate})
			s.publishRevoked(s.leaf)
		},
		good: (*scene).revoke,
	}}
}

func lostBites() []bite {
	var first *pair
	return []bite{{
		// Revoking one certificate of an intermediate withdraws its key, and so also the leaves of a later one with that key.
		kind: model.KeyNotInBackup,
		common: func(s *scene) {
			first = s.sign(s.root, asCA("inter"))
			s.deliver("inter", "corp", first)
			s.point("inter", "inter")
			s.look()
			template := s.leafTemplate()
			asCA("inter")(template)
			second := s.issue(s.root, template, first.key)
			s.deliver("inter", "corp", second)
			s.deliver("db", "inter", s.sign(second, nil))
			s.look()
		},
		bad: (*scene).backUpOnlyTheRoot,
		good: func(s *scene) {
			s.ended("pki: certlet revoke-file inter --earlier=1 --issuer=corp", view.Outcome{Revoking: first.Certificate})
			s.publishRevoked(first)
			s.look()
			s.backUpOnlyTheRoot()
		},
	}, {
		kind: model.KeyNotInBackup,
		bad:  func(s *scene) { s.did("pki: certlet backup monday") },
		good: func(s *scene) { s.ended("pki: certlet backup monday", view.Outcome{Exit: view.ExitError}) },
	}, {
		kind:   model.EarlierKeyLost,
		common: func(s *scene) { s.rotate() },
		bad: func(s *scene) {
			both := s.pki.Targets["trust"]
			s.pki.Targets["trust"] = &view.Target{Roots: both.Roots, CRLs: both.CRLs[:1]}
		},
	}}
}

func settlesBites() []bite {
	anHourOn := func(s *scene) { s.wait(time.Hour) }
	return []bite{{
		kind: model.DaemonEnded,
		bad:  func(s *scene) { s.pki.Exit = "panic" },
	}, {
		kind: model.WritesGoOn,
		bad:  func(s *scene) { s.pki.Restless = true },
	}, {
		kind: model.OnceTimedOut,
		bad:  func(s *scene) { s.ended("pki: certlet --once", view.Outcome{Exit: view.ExitNo, TimedOut: true}) },
		good: func(s *scene) { s.ended("pki: certlet --once", view.Outcome{Exit: view.ExitNo}) },
	}, {
		kind: model.NoStatus,
		bad:  func(s *scene) { s.editCertificate("web", func(c *view.Certificate) { c.Ready = false }) },
		good: notReadyWeb,
	}, {
		kind:   model.IssuerStuck,
		common: anHourOn,
		bad: func(s *scene) {
			s.pki.Issuers["corp"] = &view.Issuer{Object: notReady("corp"), Spec: s.pki.Issuers["corp"].Spec}
		},
	}, {
		kind:   model.BundleStuck,
		common: anHourOn,
		bad: func(s *scene) {
			s.pki.Bundles["trust"] = &view.Bundle{Object: notReady("trust"), Spec: s.pki.Bundles["trust"].Spec}
		},
	}, {
		kind: model.NotIssued,
		common: func(s *scene) {
			anHourOn(s)
			notReadyWeb(s)
		},
		// This policy allows the namespace nothing.
		good: func(s *scene) { s.guard("") },
	}, {
		kind: model.NotIssued,
		common: func(s *scene) {
			anHourOn(s)
			notReadyWeb(s)
		},
		good: func(s *scene) { s.did("pki: revert secret web") },
	}, {
		kind:   model.NotRenewed,
		common: func(s *scene) { s.wait(85 * day) },
		good:   func(s *scene) { s.deliver("web", "corp", s.sign(s.root, nil)) },
	}, {
		kind: model.FallbackUnused,
		common: func(s *scene) {
			s.addVault()
			s.vault.State = history.VaultSealed
			s.wait(89 * day)
			s.deliver("web", "corp", s.sign(s.root, nil))
		},
		good: func(s *scene) { s.deliver("db", "corp", s.sign(s.root, nil)) },
	}, {
		kind: model.EntryLingers,
		common: func(s *scene) {
			s.revoke()
			s.wait(150 * day)
			s.deliver("web", "corp", s.sign(s.root, nil))
			s.publishRevoked(s.leaf)
			s.look()
			s.wait(50 * day)
		},
		bad: func(s *scene) { s.publishRevoked(s.leaf) },
	}, {
		kind: model.SecretsPileUp,
		bad: func(s *scene) {
			for i := range 100 {
				s.pki.Secrets[fmt.Sprint("record-", i)] = new(view.Secret)
			}
		},
	}}
}
