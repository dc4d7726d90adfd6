# kubectl apply -k deploy, once the secret exists. docs/cluster.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: raymill
resources:
  - kubernetes/nats.yaml
  - kubernetes/nodes.yaml
  - kubernetes/haproxy.yaml
configMapGenerator:
  - {name: nats, files: [nats.conf]}
  - {name: haproxy, files: [haproxy.cfg]}
images:
  - {name: raymill, newName: registry.example/raymill, newTag: 0.2.0}
