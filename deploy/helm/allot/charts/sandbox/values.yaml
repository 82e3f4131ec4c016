# docs/sandboxes-kubernetes.md describes every value.

# Required: the image that `make image TARGET=sandbox` builds, and s3://BUCKET/PREFIX?region=R&endpoint=URL.
workerImage: ""
store: ""
# A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID.
storeSecret: ""

# A Secret whose key "url" is a postgres:// URL. Without one, the records are in SQLite on a volume.
recordsSecret: ""
storageClassName: ""
# More than one needs recordsSecret.
replicas: 1

# A Secret with a key for each tenant, which holds its tokens. Without one, the chart makes allot-sandbox-tenants.
tenantsSecret: ""
# A kubernetes.io/tls Secret with the API's certificate. Without one, the chart makes allot-sandbox-api.
tlsSecret: ""
# Serve the API without TLS, where something else encrypts what passes between pods.
plainHTTP: false

# The most that tenants' egress rules can open. * is any public address; list any other by number.
egress: ["*:*"]

# What tenants may have: {default: {sandboxes: 500}, tenants: {vision: {awakeGPUs: 2}}}.
quotas: {}

# Flags of `allot sandbox serve`, in camel case: lease, maxParked, minAwake, parkTimeout and registries.
settings: {}
resources:
  requests: {cpu: 100m, memory: 128Mi}
