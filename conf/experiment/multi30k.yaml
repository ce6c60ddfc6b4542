# @package _global_
defaults:
  - override /data: multi30k
  - override /model/decoder: luong
