apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../namespace
  - evenkeel.yaml
images:
  # The image that you built from the Dockerfile.
  - name: evenkeel
    newName: evenkeel
  # Your cluster's version, from `kubectl version`, without a provider's suffix. Never a newer one.
  - name: registry.k8s.io/kube-scheduler
    newTag: v1.34.3
