# docs/topology-discovery.md describes every value.
enabled: false

# One of infiniband, nvlink, aws, gcp, oci, netq, slurm and json.
provider: ""
# One of labels, nfd, slinky-tree, slinky-block and slinky-yaml.
output: labels
# Of the Topology or of Slinky's ConfigMap, and where nfd and Slinky's outputs go. Empty for the defaults.
name: ""
namespace: ""
# More flags of `allot topology discover`, as they are typed, such as --region=us-east-1.
args: []

# Small files, by name, which appear in /etc/allot/topology.
files: {}
# A Secret whose keys appear as files in /etc/allot/secret.
secret: ""
env: []
envFrom: []
volumes: []
volumeMounts: []

serviceAccountAnnotations: {}
# To run ibnetdiscover: an image that has it and allot, and the right to use /dev/infiniband.
image: ""
securityContext: {}

resources:
  requests: {cpu: 10m, memory: 64Mi}
nodeSelector: {}
tolerations: []
