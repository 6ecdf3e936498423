package dnsapi

import (
	"crypto/rand"
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"
	"time"
)

type awsSession struct {
	ID         string `xml:"AccessKeyId"`
	Secret     string `xml:"SecretAccessKey"`
	Token      string `xml:"SessionToken"`
	Expiration string
}

// Sessions is how many STS has handed out.
func (a *Route53) Sessions() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.sessions)
}

// authenticate answers the request itself unless it is signed by a known key.
func (a *Route53) authenticate(w http.ResponseWriter, r *http.Request, body []byte, service, region string) bool {
	signed, ok := signatureOf(r)
	session, known := a.sessions[signed.keyID]
	if signed.keyID == a.AccessKeyID {
		session, known = awsSession{Secret: a.SecretAccessKey}, true
	}
	switch {
	case !ok:
		awsFail(w, http.StatusForbidden, "MissingAuthenticationToken", "Request is missing Authentication Token")
	case !known || session.Token != r.Header.Get("X-Amz-Security-Token"):
		awsFail(w, http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid.")
	case !strings.HasSuffix(signed.scope, "/"+region+"/"+service+"/aws4_request"):
		awsFail(w, http.StatusForbidden, "SignatureDoesNotMatch", "Credential should be scoped to a valid region.")
	case !signed.valid(r, body, session.Secret):
		awsFail(w, http.StatusForbidden, "SignatureDoesNotMatch",
			"The request signature we calculated does not match the signature you provided.")
	case service == "route53" && a.RoleOnly && session.Token == "":
		awsFail(w, http.StatusForbidden, "AccessDenied", "User: arn:aws:iam::123456789012:user/certlet is not authorized to use route53")
	default:
		return true
	}
	return false
}

func (a *Route53) serveSTS(w http.ResponseWriter, r *http.Request, body []byte) {
	region := "us-east-1"
	if labels := strings.Split(r.Host, "."); len(labels) == 4 {
		region = labels[1]
	}
	form, _ := url.ParseQuery(string(body))
	action := form.Get("Action")
	switch {
	case action == "GetCallerIdentity":
		if a.authenticate(w, r, body, "sts", region) {
			type result struct{ Arn, UserId, Account string }
			writeXML(w, http.StatusOK, action+"Response", struct{ GetCallerIdentityResult result }{
				result{"arn:aws:sts::123456789012:assumed-role/dns/certlet", "AROAEXAMPLE:certlet", "123456789012"},
			})
		}
	case action != "AssumeRole" && action != "AssumeRoleWithWebIdentity",
		form.Get("Version") != "2011-06-15" || form.Get("RoleSessionName") == "":
		awsFail(w, http.StatusBadRequest, "InvalidAction", "Could not find operation "+action)
	case action == "AssumeRole" && !a.authenticate(w, r, body, "sts", region):
	case action != "AssumeRole" && !a.trusts(form.Get("WebIdentityToken")):
		awsFail(w, http.StatusBadRequest, "InvalidIdentityToken", "The ID Token provided is not a valid JWT.")
	case form.Get("RoleArn") != a.Role:
		awsFail(w, http.StatusForbidden, "AccessDenied",
			"User is not authorized to perform: sts:AssumeRole on resource: "+form.Get("RoleArn"))
	default:
		type result struct {
			XMLName     xml.Name
			Credentials awsSession
		}
		session := awsSession{"ASIA" + rand.Text()[:16], rand.Text(), rand.Text(), time.Now().Add(time.Hour).UTC().Format(time.RFC3339)}
		a.sessions[session.ID] = session
		writeXML(w, http.StatusOK, action+"Response", struct{ Result result }{result{xml.Name{Local: action + "Result"}, session}})
	}
}

func (a *Route53) trusts(token string) bool {
	return token == a.WebIdentityToken || a.Trusts != nil && a.Trusts(token)
}

func awsFail(w http.ResponseWriter, status int, code, message string) {
	type detail struct{ Type, Code, Message string }
	writeXML(w, status, "ErrorResponse", struct {
		Error     detail
		RequestID string `xml:"RequestId"`
	}{detail{"Sender", code, message}, rand.Text()})
}

func writeXML[T any](w http.ResponseWriter, status int, root string, body T) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).EncodeElement(body, xml.StartElement{Name: xml.Name{Local: root}}) // The client may have gone.
}
