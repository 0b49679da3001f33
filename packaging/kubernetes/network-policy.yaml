# A second wall: the guest closes the network itself, as many clusters ignore this. The channel, and the gateway with
# it, goes through the kubelet and needs no exception.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: sandbatch
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
