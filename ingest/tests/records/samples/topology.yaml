---
- topology: fabric
  cluster_default: true
  tree:
    switches:
      - switch: spine1
        children: leaf[1-2]
      - switch: leaf1
        nodes: g[01-03]
      - switch: leaf2
        nodes: g[03-04],login1
- topology: anywhere
  cluster_default: false
  flat: true
