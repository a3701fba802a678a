# It installs into the namespace kubeflow, which must exist.
# Name your image in an overlay: `kustomize edit set image oarlock=REGISTRY/oarlock:TAG`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - oarlock.yaml
