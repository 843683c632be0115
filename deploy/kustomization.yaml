# kubectl apply -k deploy, once the Secret `callgate` and policy/policy.lock exist. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/callgate.yaml
  - kubernetes/redis.yaml

# Add `newName` to say where you pushed the image.
images:
  - {name: callgate, newTag: 0.1.0}

configMapGenerator:
  - name: callgate-policy
    # `callgate pin -c deploy/policy/policy.yaml` writes the lock file.
    files: [policy/policy.yaml, policy/policy.lock]
    # With a fixed name, an edit is reloaded by the running pods instead of replacing them.
    options: {disableNameSuffixHash: true}
  - name: callgate-redis
    files: [redis.conf]
