package record

// Reader gives a transaction its records. It reports no errors: after one it returns
// absent records, and whoever runs the transaction must throw the results away.
type Reader interface {
	// Read fills in a record, whose id is set, and the moment at which it was read.
	Read(r *Record, at *Moment)
	// OtherCallers returns the records of a namespace that have the request's key, and another caller or spelling.
	OtherCallers(namespace string, request *Request) []ID
}

// Transaction is the records that one event reads and changes. Its results hold
// only if all changes are stored in one commit, while the other records are as read.
type Transaction struct {
	source Reader
	// Changes has every record that was read, changed or not.
	Changes []*Change
	// FoundRival says that a request was stopped by another credential's record. That verdict writes nothing,
	// yet needs the records as of one moment: the request's own claim, stored between two reads, looks like a rival.
	FoundRival bool
	// byID is made only for a large transaction.
	byID map[ID]*Change
	// trial is where a step is tried before it is kept.
	trial Result
}

// Change is one record in a transaction.
type Change struct {
	// Before is the record as it was read.
	Before Record
	At     Moment
	Result
}

// Written reports whether the record is to be stored.
func (c *Change) Written() bool { return c.Changed || c.Lapsed }

func (c *Change) version() Version { return Version{c.Before.ID, c.Before.Revision} }

// Begin empties the transaction. It reuses the memory of the changes, so earlier results must have been copied.
func (t *Transaction) Begin(source Reader) {
	t.source, t.Changes, t.byID, t.FoundRival = source, t.Changes[:0], nil, false
}

// Apply steps one record, and keeps the records that point to it up to date.
func (t *Transaction) Apply(id ID, event Event) *Result {
	own := t.read(id)
	own.step(event, &own.At)
	t.updateLinks(own)
	return &own.Result
}

const smallTransaction = 16

// Find returns a record that the transaction has read, or nil.
func (t *Transaction) Find(id ID) *Change {
	if t.byID != nil {
		return t.byID[id]
	}
	for _, change := range t.Changes {
		if change.Before.ID == id {
			return change
		}
	}
	return nil
}

// read returns a record with time applied to it.
func (t *Transaction) read(id ID) *Change {
	if change := t.Find(id); change != nil {
		return change
	}
	var change *Change
	if used := len(t.Changes); used < cap(t.Changes) {
		change = t.Changes[:used+1][used]
	}
	if change == nil {
		change = new(Change)
	}
	*change = Change{}
	change.Before.ID = id
	t.source.Read(&change.Before, &change.At)
	change.Record = change.Before
	t.add(change)
	if change.Lapsed = change.Record.lapse(&change.At); change.Lapsed {
		t.updateLinks(change)
	}
	return change
}

func (t *Transaction) add(change *Change) {
	t.Changes = append(t.Changes, change)
	if len(t.Changes) == smallTransaction {
		t.byID = make(map[ID]*Change)
		for _, earlier := range t.Changes {
			t.byID[earlier.Before.ID] = earlier
		}
	}
	if t.byID != nil {
		t.byID[change.Before.ID] = change
	}
}

func (t *Transaction) updateLinks(own *Change) {
	if own.Record.State == Absent {
		t.dropAliases(own.Before.ID, own.Before.Aliases)
		if own.Before.State.Listed() && len(own.Before.Targets) > 0 {
			own.Record.becomeAlias(own.Before.Namespace, &own.At)
			own.Record.Targets = own.Before.Targets
		}
	}
	t.updateLine(own)
}
