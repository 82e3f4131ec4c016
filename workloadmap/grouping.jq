# Functions for the expressions of spec.grouping.

# A number, or text that holds one, checked to be whole and at least $least. Null stays null.
def whole($what; $least):
  if . == null then null else
    (tonumber? // -1) as $n
    | if $n >= $least and $n < 2147483648 and $n == ($n | floor) then $n
      else error("\($what) is \(tojson), not a whole number of at least \($least)") end
  end;

# Yields 0, 1 and so on, up to one less than the input.
def indexes:
  if . <= 10000 then range(.) else error("the group would need \(.) subgroups; the limit is 10000") end;

# The topologyConstraint in a map of annotations, or null. $prefix is "" or "segment-".
# A required level is kept even with no topology, so that the group is told what it lacks.
def topology($prefix):
  { topology: .["kai.scheduler/topology"],
    requiredTopologyLevel: .["kai.scheduler/\($prefix)topology-required-placement"],
    preferredTopologyLevel: .["kai.scheduler/\($prefix)topology-preferred-placement"] }
  | if .requiredTopologyLevel or .topology and .preferredTopologyLevel then . else null end;
