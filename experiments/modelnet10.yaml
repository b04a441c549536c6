# ModelNet10, or its ten categories of ModelNet40. It needs --data.
teacher: {name: benchmark, protocol: modelnet10}
orderings: 1
