# A record in version 1 of the format. Every later Allot must open it: never change it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: allot-usage-2026-03-01
  labels: {allot.sh/usage: "true"}
data: {version: "1"}
binaryData:
  usage.json.gz: H4sIAAAAAAACA41PQQ6CMBD8y55Lsm0Jkr7Dk4ZDgw0lAtXSmhjC3+0iMTGK8TazMzuzO0Gw3sXGggKBoshQZsj3PFcSFeIBGOi6dnEII6jjBNdookneWzu2bkhqcEF3oIKPhoF10T99hEBxyaC5RFCiLBEZ1IR3gmBveufvSZGYL5LVvjGnNOAFcT2eiclEiHWdC4EGPE/2mb0a8rWBl+8+apkrMn6cvHnlsvM9eiMqjiY5QQ8/c9eX/v4+lVXzA8m1dpaaAQAA
