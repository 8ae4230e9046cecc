package sqlstore

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/store"
)

func labelDigest(key, value string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s%s", len(key), key, value))
	return sum[:]
}

// addLabels gives a record that has just been inserted its labels.
func (tx Tx) addLabels(r store.Record, seq int64) error {
	if len(r.Labels) == 0 {
		return nil
	}
	text, err := json.Marshal(r.Labels)
	if err != nil {
		return err
	}
	for key, value := range r.Labels {
		_, err := tx.Exec(`INSERT INTO labels (tenant, digest, seq) VALUES ($1, $2, $3)`,
			r.Tenant, labelDigest(key, value), seq)
		if err != nil {
			return err
		}
	}
	_, err = tx.Exec(`UPDATE records SET labels = $3 WHERE tenant = $1 AND id = $2`, r.Tenant, r.ID, string(text))
	return err
}

func (tx Tx) deleteLabels(of store.Key) error {
	r, err := tx.record(of)
	if err != nil {
		return err
	}
	for key, value := range r.Labels {
		_, err := tx.Exec(`DELETE FROM labels WHERE tenant = $1 AND digest = $2 AND seq = $3`,
			r.Tenant, labelDigest(key, value), r.seq)
		if err != nil {
			return err
		}
	}
	return nil
}

// labelledQuery is [listQuery] for a query with labels, given its first arguments. It
// walks the index of one label in order. CROSS JOIN holds SQLite to that.
func labelledQuery(q store.Query, args []any) (string, []any) {
	parameter := func(value any) string {
		args = append(args, value)
		return fmt.Sprintf("$%d", len(args))
	}
	where := `l.tenant = $1 AND l.seq > $2 AND r.tenant = $1 AND r.seq = l.seq`
	if q.Scope != "" {
		where += ` AND r.scope = $4`
	}
	for i, key := range slices.Sorted(maps.Keys(q.Labels)) {
		digest := parameter(labelDigest(key, q.Labels[key]))
		if i == 0 {
			where += ` AND l.digest = ` + digest
		} else {
			where += ` AND EXISTS (SELECT 1 FROM labels o WHERE o.tenant = $1 AND o.seq = l.seq AND o.digest = ` +
				digest + `)`
		}
	}
	var states []string
	for _, state := range q.States {
		states = append(states, parameter(string(state)))
	}
	if len(states) > 0 {
		where += ` AND r.state IN (` + strings.Join(states, ", ") + `)`
	}
	return `SELECT ` + recordColumns + ` FROM records WHERE tenant = $1 AND seq IN (` +
		`SELECT l.seq FROM labels l CROSS JOIN records r WHERE ` + where +
		` ORDER BY l.seq LIMIT $3) ORDER BY seq`, args
}
