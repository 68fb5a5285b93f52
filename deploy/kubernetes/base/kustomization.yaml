# Needs the Secrets tenter-database and tenter-tokens. See docs/guides/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - services.yaml
  - disruption-budget.yaml
