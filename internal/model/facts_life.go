package model

// Followers are members of a gang whose pods are made only once their leader has a node.
type Followers struct {
	// Subgroups names the parts whose leaves they are in. The group itself has the empty name.
	Subgroups []string
	// OwnLeader says that one member of each such leaf is its leader. Otherwise the whole leaf follows the rest of the group.
	OwnLeader bool
	// AtLeast so many follow in each leaf, even if its minimum needs fewer.
	AtLeast int
	// Near, unless empty, is a node label whose value they share with their leader.
	Near string

	// What each is expected to need.
	Size      Size
	OtherGPUs int64
	Nodes     NodeRules
}

// Minimum is the minimum of a subgroup or, with the empty name, of the group itself.
type Minimum struct {
	Subgroup string
	Min      int
}

// Finished counts the members of a leaf's minimum that have succeeded: those whose pods are still Listed, and those whose pods are Gone.
type Finished struct {
	Subgroup     string
	Listed, Gone int
}

// Vacancy is room held for a member of a gang that has no pod yet.
type Vacancy struct {
	Subgroup  string
	Node      string
	Size      Size
	OtherGPUs int64
}
