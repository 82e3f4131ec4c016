- apiVersion: v1
  binaryData:
    usage.json.gz: H4sIAAAAAAAA/6xRzWrzMBB8lz19HyiwWsWKoufoqSUH4Qgr1Ila/RRK8LsXObax28ZQCPiwY+3Mzs5eIbngc+NAAyHJDYoN0hOi7r9nYGDq2udLiqBfrvCebbagIdhoTagdMEg+mRZ0CtkycD6HW2epQCOD5i2DFrxCZFCXmpPEAs727MMnaI6oELFjI4nEwKp2cmKRwO2CpbaCELtD4Y22Pk7x5C8PNMWgdiY09gialCrYxNeClOzdmLb1KZUf22qxA6eVx78sOHMwdA8ORvRtyO953IuAq2n+jubTe/U7YjnaABr++eRsiP9X5PeTupBz9T7LdXVzNCvCwzFup+PVwvqeuPx5ucek3x26Q/cVAAD//zfTMAA1AwAA
  data:
    version: "1"
  kind: ConfigMap
  metadata:
    labels:
      allot.sh/usage: "true"
    name: allot-usage-2026-03-01
    namespace: allot-system
- apiVersion: v1
  binaryData:
    usage.json.gz: H4sIAAAAAAAA/0yKTQrCMBhE7zLrFKbpj/Kdw5XSRaihKbaNpokgpXeXKIi792behuiCT4ODQFO3BauC+sRSSCHPUDB979MSV8hlwyPZZCF4juvoFyhEH80EiSFZBedT+HaZIFQY7gnSHFpSoc+sK9ZZZjv78IKUx7rSn9eZMNjrrzbr7d+myceYh7ohuXd7t78DAAD//+cFJqq9AAAA
  data:
    version: "1"
  kind: ConfigMap
  metadata:
    labels:
      allot.sh/usage: "true"
    name: allot-usage-2026-03-02
    namespace: allot-system
- apiVersion: v1
  binaryData:
    usage.json.gz: H4sIAAAAAAAA/5zPTU7DMBAF4Lu8tYvGkziEOQcrUBZWaiUVaQ3+QUKV744MaVSUHbt59pO+mSvSHHyeZgiYuDtQcyB+Ji0NCdGDeYGCHUefLylCXq/4yC47CD5P8eQvUEg+2QWSQnYKs8/ht1cnCClM7xliHjsihbHO3FBbw9mdffiC6L5t+Od3tmFyx61t49t9WhafUn1oDREVdTP0anDfb4bWhu+NJ9bdH2Itr8QtbQSzISpDRXYH5+gCBPZosT/4/8uUoQzlOwAA///PEalQkAEAAA==
  data:
    version: "1"
  kind: ConfigMap
  metadata:
    labels:
      allot.sh/usage: "true"
    name: allot-usage-2026-03-02-2
    namespace: allot-system
