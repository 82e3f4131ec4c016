package jq

var (
	getter = builtin("getpath($path)?", "$path")
	setter = builtin("if $value == null then delpaths([$path]) else setpath($path; $value) end", "$path", "$value")
)

func builtin(text string, variables ...string) *Expression {
	e, err := Parse("path", text, Options{Variables: variables})
	if err != nil {
		panic(err)
	}
	return e
}

// Get returns what is at a path, or nil.
func Get(root Value, path ...Value) Value {
	value, _ := getter.First(root, path)
	return value
}

// Set returns a copy of root with a value at a path. Nil removes what is there.
func Set(root Value, path Path, value Value) (Value, error) { return setter.First(root, path, value) }
