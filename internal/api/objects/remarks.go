package objects

import (
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/pkg/informers"
)

// Remark is a condition that one controller adds to the status of another controller's object. The other controller still writes the
// whole status, so that it has a single writer.
type Remark struct {
	Type            string
	Status          metav1.ConditionStatus
	Reason, Message string
	// Fingerprint, if set, identifies the certificate that the remark is about. The remark is left out once that certificate is replaced.
	Fingerprint string
}

// remarks holds the present Remarks of this replica's controllers.
type remarks struct {
	mu sync.Mutex
	of map[ID][]Remark
	// resync has a function for each kind whose loop is running, which queues an object by its name.
	resync map[Kind]func(name string)
}

func newRemarks() *remarks { return &remarks{of: map[ID][]Remark{}, resync: map[Kind]func(string){}} }

// SetRemark adds a Remark to an object's status, in place of any of the same type.
func (s *Store) SetRemark(id ID, remark Remark) { s.remarks.replace(id, remark.Type, remark) }

// RemoveRemark takes the Remark of this type out of an object's status.
func (s *Store) RemoveRemark(id ID, conditionType string) { s.remarks.replace(id, conditionType) }

func (r *remarks) replace(id ID, conditionType string, with ...Remark) {
	r.mu.Lock()
	defer r.mu.Unlock()

	all := slices.DeleteFunc(slices.Clone(r.of[id]), func(old Remark) bool { return old.Type == conditionType })
	all = append(all, with...)
	slices.SortFunc(all, func(a, b Remark) int { return strings.Compare(a.Type, b.Type) })
	if slices.Equal(all, r.of[id]) {
		return
	}

	r.of[id] = all
	if len(all) == 0 {
		delete(r.of, id)
	}
	if resync := r.resync[id.Kind]; resync != nil {
		resync(id.Name)
	}
}

// changes is a Source of the objects of a kind whose Remarks have changed.
func (r *remarks) changes(kind Kind) informers.Source {
	return func(add func(string)) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.resync[kind] = add
		return nil
	}
}

// addTo puts an object's Remarks in its report.
func (r *remarks) addTo(report *Report) {
	r.mu.Lock()
	defer r.mu.Unlock()

	present := report.status.Certificate
	for _, remark := range r.of[report.object.ID] {
		if remark.Fingerprint == "" || (present != nil && present.Fingerprint == remark.Fingerprint) {
			report.set(remark.Type, remark.Status, remark.Reason, remark.Message)
		}
	}
}
